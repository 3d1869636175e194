"""Pointers, and vector loads and stores.

Wherever a function takes ``memory``, that is a pointer or a C-contiguous array, and ``offset``
counts elements from its start. An array of any other layout is refused when a kernel compiles.
"""

import os
from typing import Any

import numpy as np
from llvmlite import ir
from numba import TypingError, types
from numba.core import cgutils
from numba.extending import intrinsic

from ...arrays import CACHE_LINE, ceil_div, round_up
from ..runtime.compiler import inlined
from .target import AVX2, AVX512, LLVM_VERSION
from .vector import (
    I32,
    I64,
    Vector,
    bit_count,
    broadcast,
    call,
    convert,
    lane_numbers,
    lowest_bit,
    shuffle,
    suffix,
)

#: For annotations: the pointers and vectors of compiled code.
Pointer = Any
Lanes = Any

#: After so many, the holder of a lock must have lost its core, so others sleep and free theirs.
_MOST_SPINS = 100_000

inlined(ceil_div)
inlined(round_up)


def _element_type(memory: Any) -> Any:
    if isinstance(memory, types.Array) and memory.layout != "C":
        raise TypingError(f"kernels address only C-contiguous arrays, not {memory}")
    return memory.dtype


def _element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    start = args[0]
    if isinstance(signature.args[0], types.Array):
        start = context.make_array(signature.args[0])(context, builder, start).data
    return builder.gep(start, [args[1]], inbounds=True)


def _vector(context: Any, builder: Any, signature: Any, args: Any, lanes: int) -> Any:
    element = _element(context, builder, signature, args)
    return builder.bitcast(element, ir.VectorType(element.type.pointee, lanes).as_pointer())


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    numbers = ir.Constant(ir.VectorType(I32, lanes), list(range(lanes)))
    return builder.icmp_signed("<", numbers, broadcast(builder, builder.trunc(count, I32), lanes))


@intrinsic
def at(_: Any, memory: Any, offset: Any) -> Any:
    """A pointer to an element."""
    return types.CPointer(_element_type(memory))(memory, types.int64), _element


@intrinsic
def pointer(_: Any, address: Any, dtype: Any) -> Any:
    """An integer address, or another pointer, as a pointer to ``dtype``."""
    result = types.CPointer(dtype.instance_type)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cast = builder.bitcast if isinstance(address, types.CPointer) else builder.inttoptr
        return cast(args[0], context.get_value_type(result))

    return result(address, dtype), generate


@intrinsic(prefer_literal=True)
def stack(_: Any, size: Any, dtype: Any) -> Any:
    """A small buffer that lasts until the calling function returns."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_data_type(dtype.instance_type)
        with builder.goto_entry_block():
            buffer = builder.alloca(element, size.literal_value)
        buffer.align = CACHE_LINE
        return buffer

    return types.CPointer(dtype.instance_type)(size, dtype), generate


@intrinsic(prefer_literal=True)
def load(_: Any, memory: Any, offset: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(
            _vector(context, builder, signature, args, lanes.literal_value), align=1
        )

    return Vector(_element_type(memory), lanes.literal_value)(memory, types.int64, lanes), generate


@intrinsic(prefer_literal=True)
def load_first(_: Any, memory: Any, offset: Any, count: Any, lanes: Any) -> Any:
    """Load the first ``count`` lanes and zero the others, whose memory is not touched."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def masked(width: int) -> Any:
            source = _vector(context, builder, signature, args, width)
            vector, mask = source.type.pointee, _first_lanes(builder, args[2], width)
            zeros = ir.Constant(vector, None)
            alignment = [] if LLVM_VERSION >= 22 else [I32(1)]
            name = f"llvm.masked.load.{suffix(vector)}.p0"
            value = call(builder, name, vector, source, *alignment, mask, zeros)
            return shuffle(
                builder, value, zeros, (min(i, width) for i in range(lanes.literal_value))
            )

        # Masked-off lanes still fetch their cache lines, so a short row gets a short load.
        result = cgutils.alloca_once(builder, context.get_value_type(signature.return_type))
        width = lanes.literal_value
        # Before AVX-512, a mask costs several times as much as the load.
        whole = cgutils.false_bit if AVX512 else builder.icmp_signed(">=", args[2], I64(width))
        with builder.if_else(whole) as (unmasked, in_part):
            with unmasked:
                source = _vector(context, builder, signature, args, width)
                builder.store(builder.load(source, align=1), result)
            with in_part, builder.if_else(builder.icmp_signed("<=", args[2], I64(4))) as branches:
                for branch, fetched in zip(branches, (4, width), strict=True):
                    with branch:
                        builder.store(masked(fetched), result)
        return builder.load(result)

    result = Vector(_element_type(memory), lanes.literal_value)
    return result(memory, types.int64, types.int64, lanes), generate


def _opaque(builder: Any, vector: Any) -> Any:
    """LLVM would turn the store of a choice into AVX2's masked store, which is very slow on AMD."""
    if isinstance(vector.type.element, ir.IntType):
        return vector
    return call(builder, f"llvm.arithmetic.fence.{suffix(vector.type)}", vector.type, vector)


@intrinsic
def store(_: Any, memory: Any, offset: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = _opaque(builder, args[2]) if AVX2 and not AVX512 else args[2]
        builder.store(value, _vector(context, builder, signature, args, vector.lanes), align=1)

    return types.void(memory, types.int64, Vector(_element_type(memory), vector.lanes)), generate


@intrinsic
def copy_bytes(_: Any, target: Any, source: Any, size: Any) -> Any:
    return types.void(target, source, types.int64), lambda c, b, s, args: cgutils.raw_memcpy(
        b, *args, 1
    )


def emit_prefetch(builder: Any, line: Any) -> None:
    call(builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(3), I32(1))


@intrinsic
def address_of(_: Any, memory: Any) -> Any:
    return types.int64(memory), lambda c, b, s, args: b.ptrtoint(args[0], I64)


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start to fetch the cache line at a pointer or an integer address, which may be invalid."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        cast = builder.bitcast if isinstance(address, types.CPointer) else builder.inttoptr
        emit_prefetch(builder, cast(args[0], cgutils.voidptr_t))

    return types.void(address), generate


@intrinsic
def lock(_: Any, word: Any) -> Any:
    """Wait until an int32 is 0, and set it. Only for work as short as a few cache misses."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        attempt, wait, held = (builder.append_basic_block() for _ in range(3))
        spins = cgutils.alloca_once_value(builder, I64(0))
        builder.branch(attempt)
        builder.position_at_end(attempt)
        before = builder.atomic_rmw("xchg", args[0], I32(1), "acquire")
        builder.cbranch(cgutils.is_null(builder, before), held, wait)
        builder.position_at_end(wait)
        builder.store(count := builder.add(builder.load(spins), I64(1)), spins)
        if os.name == "posix":
            with builder.if_then(builder.icmp_signed(">", count, I64(_MOST_SPINS)), likely=False):
                call(builder, "usleep", I32, I32(1))
        now = builder.load_atomic(
            args[0], "monotonic", 4
        )  # reading leaves the line with its holder
        builder.cbranch(cgutils.is_null(builder, now), attempt, wait)
        builder.position_at_end(held)

    return types.void(word), generate


@intrinsic
def unlock(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store_atomic(I32(0), args[0], "release", 4)

    return types.void(word), generate


@intrinsic
def _store_chosen(_: Any, memory: Any, offset: Any, vector: Any, chosen: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = args[2].type
        name = f"llvm.experimental.vector.compress.{suffix(kind)}"
        mask = builder.trunc(args[3], ir.IntType(kind.count))
        mask = builder.bitcast(mask, ir.VectorType(ir.IntType(1), kind.count))
        packed = call(builder, name, kind, args[2], mask, ir.Constant(kind, None))
        builder.store(packed, _vector(context, builder, signature, args, kind.count), align=1)

    stored = Vector(_element_type(memory), vector.lanes)
    return types.void(memory, types.int64, stored, types.int64), generate


#: For each mask of 8 lanes, those that are set, and then the others.
_SET_LANES = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype("u1")


@inlined
def append_chosen(listed: Pointer, count: int, first: int, chosen: int) -> int:
    """Append ``first + lane`` for each of 16 bits that is set; 16 elements may be written.

    Later loads may wait until they know where these go. So a loop that takes long to choose is
    faster if it only notes the bits, and a second one appends them.
    """
    if AVX512:
        _store_chosen(listed, count, lane_numbers(16) + first, chosen)
    else:
        low, high = chosen & 255, chosen >> 8
        store(listed, count, convert(load(_SET_LANES, 8 * low, 8), np.int32) + first)
        lanes = convert(load(_SET_LANES, 8 * high, 8), np.int32) + first + 8
        store(listed, count + bit_count(low), lanes)
    return count + bit_count(chosen)


@inlined
def append_bits(listed: Pointer, count: int, first: int, chosen: int) -> int:
    """The same for 64 bits, which is faster if few are set."""
    left = np.uint64(chosen)  # a signed one may not overflow
    while left:
        listed[count] = first + lowest_bit(left)
        count, left = count + 1, left & left - np.uint64(1)
    return count
