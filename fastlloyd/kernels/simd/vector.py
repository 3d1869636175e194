"""Fixed-width vectors for Numba code, which LLVM splits into the target's registers.

Arithmetic and comparison operators work lane by lane and broadcast a scalar operand. Each is one
IEEE operation: nothing here is fused or reordered unless its name says so.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .target import HALF_FLOATS

I32, I64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    """Emit a call of an LLVM intrinsic."""
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def suffix(vector: Any) -> str:
    """How LLVM spells a vector type in the names of intrinsics."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    picks = list(lanes)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(picks)), picks))


def broadcast(builder: Any, value: Any, lanes: int) -> Any:
    one = ir.Constant(ir.VectorType(value.type, 1), ir.Undefined)
    one = builder.insert_element(one, value, I32(0))
    return shuffle(builder, one, one, [0] * lanes)


def smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _widen(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    return broadcast(builder, context.cast(builder, value, given, vector.dtype), vector.lanes)


def _common(*operands: Any) -> Any:
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def _binary(operation: Any, emit: Callable[..., Any], compares: bool = False) -> None:
    def typer(a: Any, b: Any) -> Any:
        vector = _common(a, b)
        return Vector(types.boolean, vector.lanes) if vector and compares else vector

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _common(*signature.args)
        a, b = (_widen(context, builder, args[i], signature.args[i], vector) for i in (0, 1))
        return emit(builder, isinstance(vector.dtype, types.Float), a, b)

    type_callable(operation)(lambda _: typer)
    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(operation, *operands)(lower)


def _instruction(name: str) -> Callable[..., Any]:
    return lambda builder, real, a, b: getattr(builder, "f" * real + name)(a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, real: bool, a: Any, b: Any) -> Any:
        return (builder.fcmp_ordered if real else builder.icmp_signed)(symbol, a, b)

    return emit


def _selection(symbol: str) -> Callable[..., Any]:
    return lambda builder, real, a, b: builder.select(
        _comparison(symbol)(builder, real, a, b), a, b
    )


def minimum(a: Any, b: Any) -> Any:
    """Lane by lane, ``a if a < b else b``. For compiled code only."""


def maximum(a: Any, b: Any) -> Any:
    """Lane by lane, ``a if a > b else b``. For compiled code only."""


_binary(minimum, _selection("<"))
_binary(maximum, _selection(">"))
for _name, _llvm in {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "truediv": "div",
    "and": "and_",
    "or": "or_",
    "lshift": "shl",
    "rshift": "ashr",
    "xor": "xor",
}.items():
    for _prefix in ("", "i"):
        _binary(getattr(operator, f"__{_prefix}{_name}__"), _instruction(_llvm))
for _name, _llvm in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _binary(getattr(operator, _name), _comparison(_llvm), compares=True)


def _lanewise(name: str) -> Any:
    @intrinsic
    def function(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return call(builder, f"llvm.{name}.{suffix(args[0].type)}", args[0].type, args[0])

        return vector(vector), generate

    return function


sqrt, absolute = _lanewise("sqrt"), _lanewise("fabs")


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c`` rounded once, on every CPU, for vectors or float64 scalars."""
    vector = _common(a, b, c)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not vector:
            return builder.fma(*args)
        args = [_widen(context, builder, args[i], signature.args[i], vector) for i in range(3)]
        return call(builder, f"llvm.fma.{suffix(args[0].type)}", args[0].type, *args)

    return (vector(a, b, c) if vector else types.float64(*[types.float64] * 3)), generate


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """A vector with ``value``, and its type, in every lane."""
    vector = Vector(types.unliteral(value), lanes.literal_value)
    return vector(vector.dtype, lanes), lambda c, b, s, args: broadcast(b, args[0], vector.lanes)


@intrinsic(prefer_literal=True)
def lane_numbers(_: Any, lanes: Any) -> Any:
    """The int32 vector 0, 1, 2, ..."""
    count = lanes.literal_value
    constant = ir.Constant(ir.VectorType(I32, count), list(range(count)))
    return Vector(types.int32, count)(lanes), lambda *_: constant


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    vector = _common(a, b)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choices = (_widen(context, builder, args[i], signature.args[i], vector) for i in (1, 2))
        return builder.select(args[0], *choices)

    return vector(mask, a, b), generate


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Convert each lane's value to ``dtype``."""
    source, result = vector.dtype, Vector(dtype.instance_type, vector.lanes)
    wider = result.dtype.bitwidth > source.bitwidth
    if isinstance(source, types.Float):
        name = "fptosi" if result.dtype in types.integer_domain else "fpext" if wider else "fptrunc"
    elif isinstance(result.dtype, types.Float):
        name = "sitofp" if source.signed else "uitofp"
    else:
        name = "trunc" if not wider else "sext" if source.signed else "zext"

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, name)(args[0], context.get_value_type(result))

    return result(vector, dtype), generate


@intrinsic
def widen_halves(_: Any, raw: Any) -> Any:
    """The float32 values of 16-bit lanes that hold float16 ones. It needs ``HALF_FLOATS``."""
    result = Vector(types.float32, raw.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = context.get_value_type(result)
        if not HALF_FLOATS:
            return wide(None)
        return builder.fpext(
            builder.bitcast(args[0], ir.VectorType(ir.HalfType(), raw.lanes)), wide
        )

    return result(raw), generate


@intrinsic
def reinterpret(_: Any, value: Any, dtype: Any) -> Any:
    """The same bits, of a scalar or of each lane, as ``dtype``."""
    result = dtype.instance_type
    result = Vector(result, value.lanes) if isinstance(value, Vector) else result
    return result(value, dtype), lambda c, b, s, args: b.bitcast(args[0], c.get_value_type(result))


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, with lane 0 in the lowest bit."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), I64)

    return types.int64(mask), generate


@intrinsic
def lowest_bit(_: Any, value: Any) -> Any:
    """The position of the lowest set bit."""
    return types.int64(types.int64), lambda c, b, s, args: b.cttz(args[0], ir.IntType(1)(0))


@intrinsic
def bit_count(_: Any, value: Any) -> Any:
    return types.int64(types.int64), lambda c, b, s, args: b.ctpop(args[0])


def _reduction(emit: Callable[..., Any]) -> Any:
    @intrinsic
    def function(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = args[0]
            while (half := value.type.count // 2) > 0:
                low, high = (shuffle(builder, value, value, range(i, i + half)) for i in (0, half))
                value = emit(builder, isinstance(vector.dtype, types.Float), low, high)
            return builder.extract_element(value, I32(0))

        return vector.dtype(vector), generate

    return function


#: Each joins the upper half of the lanes to the lower half, until one lane is left.
total, least, greatest = map(_reduction, (_instruction("add"), _selection("<"), _selection(">")))
