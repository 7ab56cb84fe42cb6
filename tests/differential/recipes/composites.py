"""Functions of one array that are exact."""

from differential import Call, recipe


@recipe("real imag isreal iscomplex isposinf isneginf fix")
def parts_and_kinds(draw, name):
    return Call(draw.operand(draw.array()))
