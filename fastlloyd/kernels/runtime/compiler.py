"""The decorators that compile kernels, and the one ``prange`` loop that runs them on threads."""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, prange, types
from numba.core import cgutils
from numba.core.types.function_type import CompileResultWAP
from numba.extending import intrinsic

from .cache import KernelCache
from .routines import F, call_routine, helper, inlined, lower_routine

__all__ = ["expect", "fan_out_address", "helper", "inlined", "parallel", "serial"]

_FLAGS = {"fastmath": False, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_I64 = ir.IntType(64)
_WORKER = ir.FunctionType(ir.VoidType(), [_I64, _I64])  # (job address, worker)
_FAN_OUT = ir.FunctionType(ir.VoidType(), [_I64] * 3)  # (worker function, job address, workers)


def _cached(dispatcher: Any, function: Callable[..., Any]) -> Any:
    dispatcher._cache = KernelCache(f"{function.__module__}.{function.__qualname__}")
    return dispatcher


def serial(function: F) -> F:
    """Compile a function that Python calls on one thread."""
    return _cached(njit(nogil=True, **_FLAGS)(function), function)


@inlined
def expect(fitting: bool) -> None:
    """A kernel opens with this test of its arguments' shapes, as pointers check nothing."""
    if not fitting:
        raise ValueError("a kernel was given arrays whose shapes do not fit together")


@intrinsic
def _call_worker(_: Any, function: Any, job: Any, worker: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.call(builder.inttoptr(args[0], _WORKER.as_pointer()), args[1:])

    return types.void(types.int64, types.int64, types.int64), generate


@njit(parallel=True)
def _fan_out(function: int, job: int, workers: int) -> None:
    for worker in prange(workers):
        _call_worker(function, job, worker)


_cached(_fan_out, _fan_out.py_func)


@functools.cache
def fan_out_address() -> int:
    """The address of the parallel loop. Asking for it starts Numba's threads."""
    signature = (types.int64,) * 3
    _fan_out.compile(signature)
    return int(CompileResultWAP(_fan_out.overloads[signature]).address)


@intrinsic
def _claim(_: Any, counters: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = context.make_array(counters)(context, builder, args[0]).data
        return builder.atomic_rmw("add", builder.gep(start, [args[1]]), _I64(1), "monotonic")

    return types.int64(counters, types.int64), generate


@inlined
def _next_task(queues: Any, owner: int, worker: int) -> tuple[int, int]:
    """Claim a task, or -1, and say whose it was. A row of ``queues`` starts with (next, stop).

    A worker does its own share first, which is still in its caches, and then helps the others.
    """
    while True:
        if queues[owner, 0] < queues[owner, 1]:
            task = _claim(queues, owner * queues.shape[1])
            if task < queues[owner, 1]:
                return task, owner
        owner = (owner + 1) % len(queues)
        if owner == worker:
            return -1, owner


def _define_worker(context: Any, module: Any, kernel: Any, claim: Any, job_type: Any) -> Any:
    """Emit a function that runs the kernel on tasks until none is left."""
    function = ir.Function(module, _WORKER, module.get_unique_name("worker"))
    function.linkage = "internal"
    function.attributes.add("noinline")
    builder, worker = ir.IRBuilder(function.append_basic_block()), function.args[1]
    job = builder.load(builder.inttoptr(function.args[0], job_type.as_pointer()))
    queues, args = cgutils.unpack_tuple(builder, job, 2)
    owner = cgutils.alloca_once_value(builder, worker)
    ask, work, done = (function.append_basic_block() for _ in range(3))
    builder.branch(ask)
    builder.position_at_end(ask)
    claimed = call_routine(context, builder, claim, [queues, builder.load(owner), worker])
    task = builder.extract_value(claimed, 0)
    builder.store(builder.extract_value(claimed, 1), owner)
    builder.cbranch(builder.icmp_signed(">=", task, _I64(0)), work, done)
    builder.position_at_end(work)
    call_routine(
        context,
        builder,
        kernel,
        [task, worker, *cgutils.unpack_tuple(builder, args, len(args.type))],
    )
    builder.branch(ask)
    builder.position_at_end(done)
    builder.ret_void()
    return function


def parallel(function: Callable[..., None]) -> Any:
    """Compile ``function(task, worker, *args)`` for :meth:`Team.run`.

    Every kernel is serial code under the same ``prange`` loop, reached through its address. So
    that loop compiles once, and a caller who must not use Numba's threads can go around it.
    """

    @intrinsic
    def spread(_: Any, fan_out: Any, workers: Any, queues: Any, args: Any) -> Any:
        kernel = lower_routine(function, True, (types.int64, types.int64, *args))
        claim = lower_routine(_next_task, True, (queues, types.int64, types.int64))
        kernel.library.seal()

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            job = cgutils.make_anonymous_struct(builder, values[2:])
            address = builder.ptrtoint(cgutils.alloca_once_value(builder, job), _I64)
            worker = _define_worker(context, builder.module, kernel, claim, job.type)
            with builder.if_else(cgutils.is_null(builder, values[0])) as (alone, together):
                with alone:
                    builder.call(worker, [address, values[1]])
                with together:
                    loop = builder.inttoptr(values[0], _FAN_OUT.as_pointer())
                    builder.call(loop, [builder.ptrtoint(worker, _I64), address, values[1]])

        return types.void(fan_out, workers, queues, args), generate

    def launch(fan_out: int, workers: int, queues: Any, args: Any) -> None:
        """With ``fan_out`` 0, work on this thread as worker number ``workers``."""
        spread(fan_out, workers, queues, args)

    launch.__qualname__ = f"{function.__module__}.{function.__qualname__}_launch"
    return _cached(njit(nogil=True, **_FLAGS)(launch), function)
