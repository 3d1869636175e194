"""The decorators that compile kernels, and the one ``prange`` loop that runs them on threads.

Python calls a :func:`serial` or :func:`parallel` kernel, and kernels call routines marked
:func:`helper` or :func:`inlined`. None may allocate, so an exception's arguments are constants.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba import config, njit, prange, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

from .cache import KernelCache
from .internals import Failure, Routine, attach_cache, c_address, lower_routine

F = TypeVar("F", bound=Callable[..., Any])

_KERNEL_OPTIONS = {
    "nogil": True,
    "fastmath": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,  # no reference counts, which threads would contend for
}
_CACHE = KernelCache()
_I64 = ir.IntType(64)
_WORKER = ir.FunctionType(ir.VoidType(), [_I64, _I64])  # (job address, worker)
_FAN_OUT = ir.FunctionType(ir.VoidType(), [_I64] * 3)  # (worker function, job address, workers)
#: The fields of a job, which all its workers share.
_QUEUES, _ARGUMENTS, _FAILURE = range(3)


def _widened(argument: Any) -> Any:
    """Every integer is passed as an int64, so that a routine compiles once."""
    return types.int64 if isinstance(argument, types.Integer) else types.unliteral(argument)


def _register(function: F, inline: bool) -> F:
    @functools.wraps(function)
    def signature_for(*argument_types: Any) -> Any:
        return lower_routine(function, inline, tuple(map(_widened, argument_types))).signature

    type_callable(function)(lambda _: signature_for)

    @lower_builtin(function, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return lower_routine(function, inline, signature.args).call(context, builder, args)

    return function


def helper(function: F) -> F:
    """Make a function callable from compiled code."""
    return _register(function, inline=False)


def inlined(function: F) -> F:
    """Like :func:`helper`, but LLVM always inlines it, which leaves its arithmetic as it is."""
    return _register(function, inline=True)


@inlined
def expect(fitting: bool) -> None:
    """A kernel opens with this test of its arguments' shapes, as pointers check nothing."""
    if not fitting:
        raise ValueError("a kernel was given arrays whose shapes do not fit together")


def _refuse_to_interpret(*_: Any) -> None:
    raise RuntimeError(
        "fastlloyd cannot run while NUMBA_DISABLE_JIT is set: its kernels are made of vector "
        "instructions, which have no form in plain Python"
    )


def _compile(entry: Callable[..., Any], named_after: Callable[..., Any], **options: Any) -> Any:
    if config.DISABLE_JIT:
        return _refuse_to_interpret
    dispatcher = njit(**options)(entry)
    attach_cache(dispatcher, named_after, _CACHE)
    return dispatcher


def serial(function: F) -> F:
    """Compile a function that Python calls on one thread."""
    return _compile(function, function, **_KERNEL_OPTIONS)


@intrinsic
def _call_worker(_: Any, function: Any, job: Any, worker: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.call(builder.inttoptr(args[0], _WORKER.as_pointer()), args[1:])

    return types.void(types.int64, types.int64, types.int64), generate


def _fan_out(function: int, job: int, workers: int) -> None:
    for worker in prange(workers):
        _call_worker(function, job, worker)


_compiled_fan_out = _compile(_fan_out, _fan_out, parallel=True)


@functools.cache
def fan_out_address() -> int:
    """The address of the parallel loop. Asking for it starts Numba's threads."""
    if config.DISABLE_JIT:
        _refuse_to_interpret()
    return c_address(_compiled_fan_out, (types.int64,) * 3)


@intrinsic
def _claim(_: Any, counters: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = context.make_array(counters)(context, builder, args[0]).data
        return builder.atomic_rmw("add", builder.gep(start, [args[1]]), _I64(1), "monotonic")

    return types.int64(counters, types.int64), generate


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


def _failure_of(context: Any, builder: Any, job: Any) -> Failure:
    return Failure(context, builder, cgutils.gep_inbounds(builder, job, 0, _FAILURE))


def _define_worker(context: Any, module: Any, kernel: Routine, claim: Routine, job: Any) -> Any:
    """Emit a function that runs the kernel on tasks until none is left, or one raises."""
    function = ir.Function(module, _WORKER, module.get_unique_name("worker"))
    function.linkage = "internal"
    function.attributes.add("noinline")
    builder, worker = ir.IRBuilder(function.append_basic_block()), function.args[1]
    job = builder.inttoptr(function.args[0], job.type)
    queues, arguments = (
        builder.load(cgutils.gep_inbounds(builder, job, 0, field))
        for field in (_QUEUES, _ARGUMENTS)
    )
    failure, owner = _failure_of(context, builder, job), cgutils.alloca_once_value(builder, worker)
    ask, work, done = (function.append_basic_block() for _ in range(3))
    builder.branch(ask)

    builder.position_at_end(ask)
    _, claimed = claim.attempt(context, builder, [queues, builder.load(owner), worker])
    task = builder.extract_value(claimed, 0)
    builder.store(builder.extract_value(claimed, 1), owner)
    builder.cbranch(builder.icmp_signed(">=", task, _I64(0)), work, done)

    builder.position_at_end(work)
    arguments = cgutils.unpack_tuple(builder, arguments, len(arguments.type))
    status, _ = kernel.attempt(context, builder, [task, worker, *arguments])
    failure.keep(status)
    builder.branch(ask)

    builder.position_at_end(done)
    builder.ret_void()
    return function


def parallel(function: Callable[..., None]) -> Any:
    """Compile ``function(task, worker, *args)`` for :meth:`Team.run`.

    Every kernel is serial code under the same ``prange`` loop, reached through its address. So
    that loop compiles once, and a caller who must not use Numba's threads can go around it.
    With a loop in each kernel, a first fit takes twice as long.
    """

    @intrinsic
    def spread(_: Any, fan_out: Any, workers: Any, queues: Any, args: Any) -> Any:
        kernel = lower_routine(function, True, (types.int64, types.int64, *args))
        claim = lower_routine(_next_task, True, (queues, types.int64, types.int64))
        kernel.seal()

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            fan_out, workers, queues, args = values
            fields = cgutils.make_anonymous_struct(builder, [queues, args, _I64(0)])
            job = cgutils.alloca_once_value(builder, fields)
            address = builder.ptrtoint(job, _I64)
            worker = _define_worker(context, builder.module, kernel, claim, job)
            with builder.if_else(cgutils.is_null(builder, fan_out)) as (alone, together):
                with alone:
                    builder.call(worker, [address, workers])
                with together:
                    loop = builder.inttoptr(fan_out, _FAN_OUT.as_pointer())
                    builder.call(loop, [builder.ptrtoint(worker, _I64), address, workers])
            _failure_of(context, builder, job).reraise()

        return types.void(fan_out, workers, queues, args), generate

    def launch(fan_out: int, workers: int, queues: Any, args: Any) -> None:
        """With ``fan_out`` 0, work on this thread as worker number ``workers``."""
        spread(fan_out, workers, queues, args)

    launch.__qualname__ = f"{function.__module__}.{function.__qualname__}_launch"
    return _compile(launch, function, **_KERNEL_OPTIONS)
