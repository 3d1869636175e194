"""The decorators that compile kernels, and the one ``prange`` loop that runs them on threads.

Python calls a :func:`serial` or :func:`parallel` kernel, and kernels call routines marked
:func:`helper` or :func:`inlined`. None may allocate, so an exception's arguments are constants.
"""

import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from llvmlite import ir
from numba import config, prange, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

from .cache import KernelCache
from .internals import CachedDispatcher, Failure, Routine, lower_routine
from .signatures import argument_types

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
_FAN_OUT = ir.FunctionType(ir.VoidType(), [_I64] * 4)  # as _fan_out
#: The fields of a job, which all its workers share.
_QUEUES, _ARGUMENTS, _FAILURE = range(3)
#: Each worker has a row of ``queues``, which fills cache lines of its own.
QUEUE_WIDTH = 16
#: In that row: its next task, the end of its share, and in nanoseconds its CPU time. The first row
#: also has the whole launch's time, and the greatest CPU time.
NEXT, STOP, _BUSY, WALL, BUSIEST = range(5)
#: Windows has neither, and then every time is 0.
_WALL_CLOCK = getattr(time, "CLOCK_MONOTONIC", -1)
_CPU_CLOCK = getattr(time, "CLOCK_THREAD_CPUTIME_ID", -1)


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


class Kernel(NamedTuple):
    name: str
    dispatcher: Any
    #: The types of the dispatcher's arguments, for each way in which the package calls it.
    signatures: Callable[[], list[tuple[Any, ...]]]

    def compile(self) -> None:
        for signature in self.signatures():
            self.dispatcher.compile(signature)


#: Of the modules imported so far.
KERNELS: list[Kernel] = []


def _compile(
    entry: Callable[..., Any], named_after: Callable[..., Any], signatures: Any, **options: Any
) -> Any:
    if config.DISABLE_JIT:
        return _refuse_to_interpret
    dispatcher = CachedDispatcher(entry, named_after, _CACHE, **_KERNEL_OPTIONS | options)
    name = f"{named_after.__module__}.{named_after.__name__}"
    KERNELS.append(Kernel(name, dispatcher, signatures))
    return dispatcher


def serial(function: F, **options: Any) -> F:
    """Compile a function that Python calls on one thread."""
    return _compile(function, function, lambda: argument_types(function), **options)


@intrinsic
def _call_worker(_: Any, function: Any, job: Any, worker: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.call(builder.inttoptr(args[0], _WORKER.as_pointer()), args[1:])

    return types.void(types.int64, types.int64, types.int64), generate


@intrinsic
def _nanoseconds(_: Any, clock: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if _CPU_CLOCK < 0:
            return _I64(0)
        reading, c_int = cgutils.alloca_once(builder, ir.ArrayType(_I64, 2)), ir.IntType(32)
        kind = ir.FunctionType(c_int, [c_int, reading.type])
        read = cgutils.get_or_insert_function(builder.module, kind, "clock_gettime")
        builder.call(read, [args[0], reading])
        seconds, rest = cgutils.unpack_tuple(builder, builder.load(reading))
        return builder.add(builder.mul(seconds, _I64(10**9)), rest)

    return types.int64(types.int32), generate


@intrinsic
def _queue_of(_: Any, queues: Any, worker: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = builder.inttoptr(args[0], _I64.as_pointer())
        return builder.gep(start, [builder.mul(args[1], _I64(QUEUE_WIDTH))])

    return types.CPointer(types.int64)(types.int64, types.int64), generate


def _fan_out(function: int, job: int, workers: int, queues: int) -> None:
    """All but ``workers`` are addresses."""
    launched = _nanoseconds(_WALL_CLOCK)
    for worker in prange(workers):
        began = _nanoseconds(_CPU_CLOCK)
        _call_worker(function, job, worker)
        _queue_of(queues, worker)[_BUSY] = _nanoseconds(_CPU_CLOCK) - began
    first = _queue_of(queues, 0)
    first[WALL] = _nanoseconds(_WALL_CLOCK) - launched
    for other in range(workers):
        first[BUSIEST] = max(first[BUSIEST], _queue_of(queues, other)[_BUSY])


_compiled_fan_out: Any = serial(_fan_out, parallel=True, no_cfunc_wrapper=False)


@functools.cache
def fan_out_address() -> int:
    """The address of the parallel loop. Asking for it starts Numba's threads."""
    if config.DISABLE_JIT:
        _refuse_to_interpret()
    return _compiled_fan_out.c_address(*argument_types(_fan_out))


@intrinsic
def _claim(_: Any, counters: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = context.make_array(counters)(context, builder, args[0]).data
        return builder.atomic_rmw("add", builder.gep(start, [args[1]]), _I64(1), "monotonic")

    return types.int64(counters, types.int64), generate


def _next_task(queues: Any, owner: int, worker: int) -> tuple[int, int]:
    """Claim a task, or -1, and say whose it was.

    A worker does its own share first, which is still in its caches, and then helps the others.
    """
    while True:
        if queues[owner, NEXT] < queues[owner, STOP]:
            task = _claim(queues, owner * QUEUE_WIDTH + NEXT)
            if task < queues[owner, STOP]:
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
                    rows = context.make_array(signature.args[2])(context, builder, queues).data
                    code, rows = builder.ptrtoint(worker, _I64), builder.ptrtoint(rows, _I64)
                    builder.call(loop, [code, address, workers, rows])
            _failure_of(context, builder, job).reraise()

        return types.void(fan_out, workers, queues, args), generate

    def launch(fan_out: int, workers: int, queues: Any, args: Any) -> None:
        """With ``fan_out`` 0, work on this thread as worker number ``workers``."""
        spread(fan_out, workers, queues, args)

    def signatures() -> list[tuple[Any, ...]]:
        own = (types.BaseTuple.from_types(given[2:]) for given in argument_types(function))
        return [(types.int64, types.int64, types.int64[:, ::1], args) for args in own]

    launch.__qualname__ = f"{function.__module__}.{function.__qualname__}_launch"
    return _compile(launch, function, signatures)
