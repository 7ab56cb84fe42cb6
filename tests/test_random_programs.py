import pytest
from random_programs import Program
from support import twin

MODES = [("cpu", 0), ("gpu", 0), ("cpu", 1), ("gpu", 1)]


@pytest.mark.parametrize(("schedule", "eager"), MODES)
@pytest.mark.parametrize("seed", range(3))
def test_random_programs_give_numpys_values(seed, schedule, eager):
    with twin(schedule=schedule, eager=eager):
        Program(seed).run(length=30)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(100, 160))
def test_many_more_random_programs(seed):
    # Lazy programs are where the planner works, so they get most of the seeds.
    schedule, eager = MODES[seed % 2 if seed % 5 else seed % 4]
    with twin(schedule=schedule, eager=eager):
        Program(seed).run(length=50)
