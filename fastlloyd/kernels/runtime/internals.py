"""Everything that rests on names which Numba does not document, each with its reason.

The other files use only ``numba``, ``numba.extending`` (with the ``cgutils``, context and builder
that its guide hands to an intrinsic), and llvmlite. Read this file against each new Numba.
"""

import functools
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from llvmlite.binding import Linkage
from numba.core import cgutils
from numba.core.callconv import RETCODE_USEREXC, excinfo_ptr_t
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompileResult, Flags, compile_extra
from numba.core.registry import cpu_target
from numba.core.serialize import dumps
from numba.core.types.function_type import CompileResultWAP
from numba.misc.appdirs import user_cache_dir

# Routines. With ``register_jitable``, Numba optimises and assembles a function again at each
# level of calls above it. Leaving that to the kernel at the top takes a first fit from 32 s to 22.


class _Unoptimized(JITCodeLibrary):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration:
                # The loops are vectors already, and often run once: unrolling only slows them.
                function.attributes.add("optsize")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class Routine:
    """A function lowered to LLVM for one signature, to be optimised inside its callers.

    Its flags are its own, whoever calls it first: no fast-math and no allocation.
    """

    def __init__(self, function: Callable[..., Any], inline: bool, argument_types: Any) -> None:
        flags = Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt = flags.fastmath = False
        flags.forceinline, flags.error_model = inline, "numpy"
        typing, target = cpu_target.typing_context, cpu_target.target_context
        self._library = _Unoptimized(target.codegen(), function.__name__)
        lowered = compile_extra(
            typing, target, function, argument_types, None, flags, {}, self._library
        )
        self.signature, self._descriptor = lowered.signature, lowered.fndesc

    def seal(self) -> None:
        """Hide the routines that this one calls.

        LLVM may then drop their unused arguments, and the test for an exception after each call
        of one that cannot raise.
        """
        self._library._ensure_finalized()
        for function in self._library._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                # Not merely internal: the loader would bind another kernel's routine of the same
                # name to this one, whose arguments LLVM may have changed.
                function.linkage = Linkage.private

    def call(self, context: Any, builder: Any, args: Any) -> Any:
        """Emit a call. An exception passes to the caller."""
        context.add_linking_libs([self._library])
        return context.call_internal(builder, self._descriptor, self.signature, args)

    def attempt(self, context: Any, builder: Any, args: Any) -> tuple[Any, Any]:
        """Emit a call, and return its status, for :class:`Failure`, and its result."""
        context.add_linking_libs([self._library])
        return context.call_internal_no_propagate(builder, self._descriptor, self.signature, args)


lower_routine = functools.cache(Routine)


# Exceptions. A ``prange`` loop drops those of its other threads, so workers hand theirs over.


class Failure:
    """A place in memory for an exception. Without allocation, each is a constant's address."""

    def __init__(self, context: Any, builder: Any, slot: Any) -> None:
        self._context, self._builder, self._slot = context, builder, slot

    def keep(self, status: Any) -> None:
        """If the call raised, store its exception and leave this function, which returns void."""
        builder = self._builder
        with builder.if_then(status.is_error, likely=False):
            address = builder.ptrtoint(status.excinfoptr, cgutils.intp_t)
            builder.store_atomic(address, self._slot, "monotonic", align=8)
            builder.ret_void()

    def reraise(self) -> None:
        """If an exception was kept, raise it from this function, which Numba compiles."""
        builder, convention = self._builder, self._context.call_conv
        address = builder.load(self._slot)
        with builder.if_then(cgutils.is_not_null(builder, address), likely=False):
            exception = builder.inttoptr(address, excinfo_ptr_t)
            status = convention._get_return_status(builder, RETCODE_USEREXC, exception)
            convention.return_status_propagate(builder, status)


# The parallel loop. ``cfunc`` has a public address, but compiles before a cache can be attached.


def c_address(dispatcher: Any, signature: Any) -> int:
    """Compile a function, and return an address at which it is called as in C."""
    dispatcher.compile(signature)
    return int(CompileResultWAP(dispatcher.overloads[signature]).address)


# The cache. Numba's own notices only edits to the file that defines a function, crashes on a
# damaged entry, raises where nothing is writable, and has an index that processes race on.


class Store(Protocol):
    def read(self, name: str, key: str) -> bytes | None: ...
    def write(self, name: str, key: str, payload: bytes) -> None: ...


class _Cache:
    """What a dispatcher asks of its cache."""

    cache_path = None

    def __init__(self, function: Callable[..., Any], store: Store) -> None:
        self._function, self._store = function, store

    def _entry(self, signature: Any, codegen: Any) -> tuple[str, str]:
        whole_name = self._function.__module__, self._function.__qualname__
        return self._function.__name__, repr((whole_name, str(signature), codegen.magic_tuple()))

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        payload = self._store.read(*self._entry(signature, context.codegen()))
        return payload and CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._store.write(*self._entry(signature, compiled.codegen), dumps(compiled._reduce()))


def attach_cache(dispatcher: Any, function: Callable[..., Any], store: Store) -> None:
    """Keep what the dispatcher compiles in ``store``, under the name of ``function``."""
    dispatcher._cache = _Cache(function, store)


def user_cache_folder() -> Path:
    """Where Numba's own cache goes when it cannot go beside the source."""
    return Path(user_cache_dir("numba", False))
