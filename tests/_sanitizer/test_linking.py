"""Sources that were compiled apart mean the same when they are joined for the checks."""

import pytest
from support import same

import clarion as xp
from clarion._opencl_c.files import Options, source_of
from clarion._opencl_c.linking import linked
from clarion._opencl_c.preprocessor import preprocess
from clarion._opencl_c.tokens import as_text

pytestmark = pytest.mark.any_schedule

SHARED = """
typedef struct pair { int x, own; } pair;
enum { TEN = 10 };
static inline int twice(int x) { return 2 * x; }
int other(pair p);
extern constant int table[];
"""
FIRST = """
typedef char unit;
struct hidden { unit a[3]; };
enum mode { STEP = 100 };
static int own(void);
constant int table[] = {7};
int other(pair p) { return p.own * own() + sizeof(struct hidden) + STEP + twice(TEN); }
static int own(void) { return 1000; }
"""
SECOND = """
typedef int unit;
struct hidden { unit a[3]; };
enum mode { STEP = 200 };
static int own(void);
kernel void k(global int *out)
{
    const pair p = {.x = 1, .own = 2};
    out[0] = other(p), out[1] = own() + sizeof(struct hidden) + STEP + twice(table[0]);
}
static int own(void) { return 5000; }
"""


def test_each_keeps_its_own_names():
    units = [
        preprocess(source_of(SHARED + x), Options(), dict.fromkeys, {}, True).tokens
        for x in (FIRST, SECOND)
    ]
    out = xp.zeros(2, "int32")
    xp.Program(as_text(linked(units))).k(1, 1, out)
    same(out, [2000 + 3 + 100 + 20, 5000 + 12 + 200 + 14])
