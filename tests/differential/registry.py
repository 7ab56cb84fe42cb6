"""Which recipe draws the calls of which function."""

import functools
import importlib
import pkgutil

from support import quiet

from differential import recipes
from differential.calls import Script
from differential.draws import Draw

_recipes = {}


def recipe(names, weight=1):
    """Register ``function(draw, name) -> Call`` for these names, as in "sum fft.rfft add.at".

    ``weight`` multiplies the number of draws. Each draw costs a compile.
    """

    def register(function):
        for name in names.split():
            assert name not in _recipes, f"{name} has two recipes"
            _recipes[name] = function, weight
        return function

    return register


@functools.cache
def all_recipes():
    """The function and the weight for each name."""
    for module in pkgutil.iter_modules(recipes.__path__):
        importlib.import_module(f"{recipes.__name__}.{module.name}")
    return _recipes


def script_for(name, seed, number):
    """One draw. It depends on these three alone, so a new recipe changes no other's draws."""
    draw = Draw(f"{name} {seed} {number}")
    with quiet():
        call = all_recipes()[name][0](draw, name)
    return Script(call, draw, (name, seed, number))


def drawn(name, seed, number):
    """The data of one draw's arrays, for those that are too long to print."""
    return [array.data for array in script_for(name, seed, number).arrays]
