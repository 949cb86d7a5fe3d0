"""A hash of all that goes into a kernel's machine code, and of nothing else.

It follows the names that the kernel reads, through every function that it calls, in whichever file. It takes bytecode
and the values of constants, so a comment, a file's date or the place of the checkout changes nothing.
"""

import dis
import hashlib
import inspect
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import config, types

_LIBRARIES = {"numba", "numpy", *sys.stdlib_module_names}
"""The modules whose versions stand for their contents."""
_TOOLS = (
    (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__),
    (repr(config.OPT), config.BOUNDSCHECK, config.LOOP_VECTORIZE, config.SLP_VECTORIZE, config.USING_SVML),
    Path(__file__).with_name("compiler.py").read_bytes(),
    Path(__file__).parents[1].joinpath("lanes.py").read_bytes(),  # it gives operators a meaning, so no name leads to it
)


def fingerprint(*values: Any) -> str:
    """Of kernels, Numba's types and constants, together with the tools that compile them."""
    parts = _parts((_TOOLS, values), set())
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:32]


def _parts(value: Any, seen: set[Any]) -> Iterator[str]:
    yield type(value).__name__
    if value is None or value is ... or isinstance(value, int | float | complex | str | np.generic | np.dtype):
        yield repr(value)
    elif isinstance(value, bytes):
        yield hashlib.sha256(value).hexdigest()
    elif isinstance(value, tuple | list):
        yield f"{len(value)} {getattr(value, '_fields', '')}"
        for each in value:
            yield from _parts(each, seen)
    else:
        yield from _parts(_contents(value, seen), seen)


def _contents(value: Any, seen: set[Any]) -> Any:
    """What Numba takes from an object."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.strides, value.tobytes()
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, dict):
        return sorted(value.items())
    if isinstance(value, types.Type):  # the name of a named tuple's type leaves out its fields
        return str(value), [getattr(value, part, None) for part in ("instance_class", "types", "dtype", "type")]
    if isinstance(value, CodeType):
        constants = [value.co_consts[each.arg or 0] for each in _instructions(value) if each.opcode in dis.hasconst]
        return value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames, constants
    if hasattr(value, "py_func"):
        return value.py_func, value.targetoptions
    name = getattr(value, "__qualname__", None) or value.__name__
    home = name if isinstance(value, ModuleType) else getattr(value, "__module__", "numpy")  # old ufuncs have none
    if home.partition(".")[0] in _LIBRARIES or value in seen:
        return home, name
    seen.add(value)
    if isinstance(value, FunctionType):
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        return home, name, value.__code__, value.__defaults__, closure, list(_globals(value.__code__, value))
    if hasattr(value, "_fields"):
        return home, name, value._fields, value._field_defaults
    if hasattr(value, "_defn"):  # an intrinsic, which is ordinary Python that writes machine code
        return home, name, value._defn.__code__.co_firstlineno, _source(inspect.getfile(value._defn))
    raise TypeError(f"A kernel reads {value!r}, and the cache could not tell when that changes")


def _globals(code: CodeType, function: FunctionType) -> Iterator[Any]:
    """The values of the global names in the code. For `module.name`, the value of the name."""
    value = None
    for each in _instructions(code):
        if isinstance(value, ModuleType) and each.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            value = getattr(value, each.argval)
            continue
        if value is not None:
            yield value
        value = function.__globals__.get(each.argval) if each.opname == "LOAD_GLOBAL" else None
        if isinstance(each.argval, CodeType):
            yield from _globals(each.argval, function)


@cache
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]


@cache
def _source(file: str) -> bytes:
    return Path(file).read_bytes()
