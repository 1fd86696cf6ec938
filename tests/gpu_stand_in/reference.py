"""The real CuPy, which imports without a driver, says which names and keywords exist.

Import this before the stand-in takes CuPy's place in `sys.modules`.
"""

import functools
import inspect
import re

import cupy
from cupyx.scipy import fft, sparse, special

__all__ = ["check_call", "cupy", "fft", "first_parameter", "sparse", "special"]


def check_call(function, args, kwargs):
    """Raise TypeError if CuPy's `function` would refuse the number or the names of these arguments."""
    if signature := _signature(function):
        signature.bind(*args, **kwargs)
    elif (known := _keywords(function)) is not None and (unknown := kwargs.keys() - known):
        raise TypeError(f"CuPy's {function.__name__} takes no keyword {', '.join(sorted(unknown))}")


def first_parameter(function):
    signature = _signature(function)
    return next(iter(signature.parameters), None) if signature else None


@functools.cache
def _signature(function):
    if isinstance(function, cupy.ufunc):
        return None
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return None


@functools.cache
def _keywords(function):
    if isinstance(function, cupy.ufunc):
        return {"out", "dtype", "casting"}
    # Cython puts a function's signature in the first line of its docstring.
    declared = re.match(r"[\w.]+\((.*)\)", function.__doc__ or "")
    return set(re.findall(r"(\w+)(?:=|,|:|$)", declared[1])) if declared else None
