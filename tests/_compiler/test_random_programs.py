import pytest
from random_programs import Program
from support import twin

import clarion as xp

MODES = [("cpu", 0), ("gpu", 0), ("cpu", 1), ("gpu", 1)]


@pytest.mark.parametrize(("schedule", "eager"), MODES)
@pytest.mark.parametrize("seed", [0, 1, pytest.param(2, marks=pytest.mark.long)])
@pytest.mark.long_cases(seed=[1])
@pytest.mark.long_cases(schedule=["cpu"], eager=[1])
def test_random_programs_give_numpys_values(seed, schedule, eager):
    with twin(schedule=schedule, eager=eager):
        Program(seed).run(length=30)


@pytest.mark.parametrize(("schedule", "eager"), MODES[:3])
@pytest.mark.parametrize("seed", [3, 4, *(pytest.param(n, marks=pytest.mark.long) for n in (6, 8))])
@pytest.mark.long_cases(seed=[4])
@pytest.mark.long_cases(eager=[1])
def test_so_they_do_where_small_work_is_interpreted(seed, schedule, eager):
    with twin(schedule=schedule, eager=eager, interpret=True):
        Program(seed).run(length=100)


@pytest.mark.parametrize(
    "seed", [2, *(pytest.param(n, marks=pytest.mark.long) for n in range(200, 209, 3))]
)
def test_random_programs_under_a_limit_that_few_of_their_arrays_fit(seed):
    with twin(schedule=MODES[seed % 2][0], limit="700KiB", unified_memory=seed % 4 < 2):
        Program(seed).run(length=40, only_tiled=True)
        assert xp.memory.stats().peak <= 700 * 1024


@pytest.mark.long
@pytest.mark.parametrize("seed", range(100, 110))
def test_many_more_random_programs(seed):
    # Lazy programs are where the planner works, so they get most of the seeds.
    schedule, eager = MODES[seed % 2 if seed % 5 else seed % 4]
    with twin(schedule=schedule, eager=eager):
        Program(seed).run(length=50)
