"""SIMD values for kernels: `WIDTH` neighbouring points of one row of an array, held in registers.

Numba vectorises only innermost loops, so a sum over assets or features at each point would go through memory once for
each term. With lanes the loop over points is the outer one, and the formula is written as for one point.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 64
"""Several registers' worth, so that their latencies overlap."""
_INDEX = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), WIDTH))


@intrinsic
def load(_: Any, array: Any, row: Any, start: Any) -> Any:
    """array[row, start : start + WIDTH] of a C-ordered matrix, with zeros past the row's end."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, whole, mask = _locate(context, builder, signature, args)
        vector = pointer.type.pointee
        found = cgutils.alloca_once(builder, vector)
        with builder.if_else(whole, likely=True) as (inside, at_the_end):
            with inside:
                builder.store(builder.load(pointer, align=1), found)
            with at_the_end:
                builder.store(_call(builder, "masked.load", vector, pointer, _INDEX(1), mask, vector(None)), found)
        return builder.load(found)

    return (Lanes(array.dtype)(array, types.intp, types.intp), emit) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, row: Any, start: Any, lanes: Any) -> Any:
    """The reverse of `load`, rounding to the array's type. Lanes past the row's end are dropped."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, whole, mask = _locate(context, builder, signature, args)
        value = _as_lanes(context, builder, args[3], lanes, array.dtype)
        with builder.if_else(whole, likely=True) as (inside, at_the_end):
            with inside:
                builder.store(value, pointer, align=1)
            with at_the_end:
                _call(builder, "masked.store", ir.VoidType(), value, pointer, _INDEX(1), mask)

    return (types.void(array, types.intp, types.intp, lanes), emit) if array.layout == "C" else None


@intrinsic
def filled(_: Any, value: Any) -> Any:
    """One number in every lane."""
    return Lanes(value)(value), lambda context, builder, signature, args: _repeated(builder, args[0])


def _unary(name: str) -> Any:
    def define(_: Any, lanes: Any) -> Any:
        return lanes(lanes), lambda context, builder, signature, args: _call(builder, name, args[0].type, args[0])

    return intrinsic(define)


def _binary(operation: Callable[[Any, Any, Any], Any]) -> Any:
    """Either side may be a number, which takes the other's precision."""

    def define(_: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, Lanes) else right

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            sides = (_as_lanes(context, builder, *each, lanes.dtype) for each in zip(args, signature.args, strict=True))
            return operation(builder, *sides)

        return lanes(left, right), emit

    return intrinsic(define)


def _arithmetic(instruction: str, *operators: Any) -> None:
    apply = _binary(lambda builder, left, right: getattr(builder, instruction)(left, right, flags=["contract"]))

    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba wants the same signature as the lambda's
        return (lambda left, right: apply(left, right)) if Lanes in (type(left), type(right)) else None

    for each in operators:
        overload(each)(choose)


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub, operator.isub)
_arithmetic("fmul", operator.mul, operator.imul)
_arithmetic("fdiv", operator.truediv, operator.itruediv)
sqrt, floor = _unary("sqrt"), _unary("floor")
maximum = _binary(lambda builder, left, right: builder.select(builder.fcmp_ordered(">", left, right), left, right))
minimum = _binary(lambda builder, left, right: builder.select(builder.fcmp_ordered("<", left, right), left, right))


def _locate(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any, Any]:
    """The address of array[row, start], whether all lanes lie within the row, and which do."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    length = builder.extract_value(array.shape, 1)
    address = builder.gep(array.data, [builder.add(builder.mul(args[1], length), args[2])])
    pointer = builder.bitcast(address, context.get_value_type(Lanes(signature.args[0].dtype)).as_pointer())
    left = builder.sub(length, args[2])
    positions = ir.VectorType(_INDEX, WIDTH)(list(range(WIDTH)))
    mask = builder.icmp_signed("<", positions, _repeated(builder, builder.trunc(left, _INDEX)))
    return pointer, builder.icmp_signed(">=", left, left.type(WIDTH)), mask


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, dtype: Any) -> Any:
    if not isinstance(kind, Lanes):
        return _repeated(builder, context.cast(builder, value, kind, dtype))
    convert = builder.fpext if kind.dtype.bitwidth < dtype.bitwidth else builder.fptrunc
    return convert(value, context.get_value_type(Lanes(dtype)))


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, WIDTH)(None), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))


def _call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    """One of LLVM's own functions, whose name ends in the type of its vectors."""
    vector = args[0].type if isinstance(returns, ir.VoidType) else returns
    name = f"llvm.{name}.v{WIDTH}{vector.element.intrinsic_name}" + ".p0" * name.startswith("masked")
    kind = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)
