# Expression graphs, with the walks and copies of them that every stage of planning makes.

# The names of the operations that reduce. The compiler's table of operations fills it.
REDUCING = set()


# An expression refers only to older ones, so it is in no cycle and the collector can skip it.
@cython.final
@cython.no_gc
cdef class Expression:
    """An operation on other expressions, or a leaf. Equal only to itself."""

    cdef readonly object operation, dtype, leaf
    cdef readonly tuple operands
    # How many reductions must finish, one after the other, before this is known.
    cdef readonly int phase

    def __cinit__(self, operation, dtype, tuple operands not None=(), leaf=None):
        cdef Expression operand
        self.operation, self.dtype, self.operands, self.leaf = operation, dtype, operands, leaf
        for operand in operands:
            self.phase = max(self.phase, operand.phase)
        self.phase += operation in REDUCING


def walk(roots):
    """Return every expression under the roots, once, operands first."""
    cdef dict seen = {}
    for root in roots:
        visit(root, seen)
    return list(seen)


cdef int visit(Expression expression, dict seen) except -1:
    if expression not in seen:
        for operand in expression.operands:
            visit(operand, seen)
        seen[expression] = None
    return 0


@cython.final
cdef class Rewriter:
    """Copies expressions, merging the equal ones."""

    cdef readonly dict known

    def __cinit__(self):
        self.known = {}

    def copy(self, Expression root not None, replace):
        """Where ``replace`` returns an expression, that is used and its subject is not entered."""
        return self.copy_of(root, replace, {})

    cdef Expression copy_of(self, Expression old, replace, dict copies):
        cdef Expression new = copies.get(old)
        if new is not None:
            return new
        new = replace(old)
        if new is None:
            operands = tuple([self.copy_of(each, replace, copies) for each in old.operands])
            new = old if operands == old.operands else Expression(old.operation, old.dtype, operands)
        new = self.known.setdefault((new.operation, new.dtype, new.operands, new.leaf), new)
        copies[old] = new
        return new
