"""Everything that rests on names which Numba does not document, each with its reason.

The other files use only ``numba``, ``numba.extending`` (with the ``cgutils``, context and builder
that its guide hands to an intrinsic), and llvmlite. Read this file against each new Numba.
"""

import contextlib
import functools
import gc
import pickle
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

from llvmlite import binding as llvm
from numba import config, types
from numba.core import cgutils
from numba.core.callconv import RETCODE_USEREXC, excinfo_ptr_t
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.compiler import Compiler, CompileResult, Flags, compile_extra
from numba.core.compiler_machinery import register_pass
from numba.core.datamodel import ArgPacker, default_manager
from numba.core.datamodel.models import PrimitiveModel
from numba.core.dispatcher import Dispatcher
from numba.core.ir import Assign
from numba.core.lowering import Lower
from numba.core.registry import CPUTarget, cpu_target
from numba.core.serialize import dumps
from numba.core.typed_passes import InlineOverloads, NativeLowering, NopythonRewrites
from numba.core.types.function_type import CompileResultWAP
from numba.core.untyped_passes import InlineClosureLikes
from numba.misc.appdirs import user_cache_dir

from .cpu import CPU

# The target. Numba's own compiles for the host by name, and its settings hold for the process.


class _KernelCode(JITCodeLibrary):
    """Optimised in one run. Numba's two earlier runs are for reference counts, which we lack."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):  # long, and it only unpacks the arguments
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                # LLVM may then drop a routine's unused arguments, and the test for an exception
                # after each call of one that cannot raise. Not merely internal: the loader would
                # bind another kernel's routine of the same name to this one.
                function.linkage = llvm.Linkage.private
        tuning = llvm.create_pipeline_tuning_options(speed_level=int(config.OPT))
        # The loops are vectors already, and often run once: unrolling only slows them.
        tuning.loop_unrolling = tuning.slp_vectorization = False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)

    def serialize_using_object_code(self) -> Any:
        """Without the bitcode, which is most of it, and only serves compiled callers."""
        module = self._final_module
        symbols = *module.functions, *module.global_variables
        names = [symbol.name for symbol in symbols if not symbol.is_declaration]
        return self.name, self._get_compiled_object(), names

    @classmethod
    def _unserialize(cls, codegen: Any, state: Any) -> Any:
        name, code, names = state
        library = codegen.create_library(name)
        library.enable_object_caching()
        library._set_compiled_object(code)
        library._finalize_final_module()
        codegen._engine._defined_symbols.update(names)
        return library


class _Codegen(JITCPUCodegen):
    _library_class = _KernelCode

    def _get_host_cpu_name(self) -> str:
        return CPU.model

    def _get_host_cpu_features(self) -> str:
        return CPU.features


class _Target(CPUTarget):
    """It shares the types and implementations of Numba's."""

    typing_context = cpu_target.typing_context
    target_context = cpu_target.target_context.subtarget(_internal_codegen=_Codegen("fastlloyd"))


_TARGET = _Target("cpu")

# Routines. With ``register_jitable``, Numba optimises, assembles and copies a function again at
# each level of calls above it. Here all of that is left to the kernel at the top.


#: A routine with more arguments, each field of a record counted, is a long one that several kernels
#: call. Inlining it would gain nothing, and LLVM would optimise it twice.
_FEW_ARGUMENTS = 20


class _RoutineCode(_KernelCode):
    def add_ir_module(self, module: Any) -> None:
        for function in (own for own in module.functions if not own.is_declaration):
            function.attributes.add("optsize")
            if "alwaysinline" not in function.attributes and len(function.args) > _FEW_ARGUMENTS:
                function.attributes.add("noinline")
        super().add_ir_module(module)

    def finalize(self) -> None:
        self._finalized = True

    def with_callees(self) -> list[Any]:
        """Each comes after one that calls it, as the linker takes only what is called."""
        return list(dict.fromkeys([self, *self._linking_libraries]))


class _Lower(Lower):
    """Numba copies a variable through memory if it outlives its block: a record, field by field."""

    def _find_singly_assigned_variable(self) -> None:
        """In SSA form, a variable's only assignment dominates its uses, so it can stay a value."""
        assignments = (own for block in self.blocks.values() for own in block.find_insts(Assign))
        counts = Counter(assignment.target.name for assignment in assignments)
        self._singly_assigned_vars = {name for name, count in counts.items() if count == 1}
        self._blk_local_varmap: dict[str, Any] = {}

    def delvar(self, name: str) -> None:
        """There are no reference counts."""


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name, lowering_class = "fastlloyd_lowering", _Lower


class _Compiler(Compiler):
    def define_pipelines(self) -> list[Any]:
        """Kernels have no closures or array expressions, which take long to look for."""
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (_Lowering if step is NativeLowering else step, title)
            for step, title in pipeline.passes
            if step not in (InlineClosureLikes, InlineOverloads, NopythonRewrites)
        ]
        pipeline.finalize()
        return [pipeline]


class _WholeRecords:
    """For a routine that is inlined, as taking a record apart for each call costs the most."""

    def lookup(self, kind: Any) -> Any:
        model = default_manager.lookup(kind)
        if isinstance(kind, types.BaseNamedTuple):
            return PrimitiveModel(default_manager, kind, model.get_value_type())
        return model


_INLINING = _TARGET.target_context.subtarget(
    get_arg_packer=functools.partial(ArgPacker, _WholeRecords())
)


class Routine:
    """A function lowered to LLVM for one signature, to be optimised inside its callers.

    Its flags are its own, whoever calls it first: no fast-math and no allocation.
    """

    def __init__(self, function: Callable[..., Any], inline: bool, argument_types: Any) -> None:
        flags = Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt = flags.fastmath = False
        flags.forceinline, flags.error_model = inline, "numpy"
        typing, target = _TARGET.typing_context, _INLINING if inline else _TARGET.target_context
        code = _RoutineCode(target.codegen(), function.__name__)
        lowered = compile_extra(
            typing, target, function, argument_types, None, flags, {}, code, _Compiler
        )
        self.signature, self._descriptor = lowered.signature, lowered.fndesc
        self._libraries = code.with_callees()
        self._context = target

    def call(self, context: Any, builder: Any, args: Any) -> Any:
        """Emit a call. An exception passes to the caller."""
        context.add_linking_libs(self._libraries)
        return self._context.call_internal(builder, self._descriptor, self.signature, args)

    def attempt(self, context: Any, builder: Any, args: Any) -> tuple[Any, Any]:
        """Emit a call, and return its status, for :class:`Failure`, and its result."""
        context.add_linking_libs(self._libraries)
        return self._context.call_internal_no_propagate(
            builder, self._descriptor, self.signature, args
        )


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

    def _entry(self, signature: Any) -> tuple[str, str]:
        whole_name = self._function.__module__, self._function.__qualname__
        return self._function.__name__, repr((whole_name, signature, CPU))

    def load_overload(self, signature: Any, context: Any) -> Any:
        payload = self._store.read(*self._entry(signature))
        return payload and CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        brief = compiled._replace(type_annotation="")
        self._store.write(*self._entry(signature), dumps(brief._reduce()))


def user_cache_folder() -> Path:
    """Where Numba's own cache goes when it cannot go beside the source."""
    return Path(user_cache_dir("numba", False))


# Dispatchers.


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    cpu_target.target_context.refresh()  # first, or Numba's runtime would be built for our target
    with contextlib.ExitStack() as undo:
        if gc.isenabled():  # it would walk the compiler's objects again and again
            gc.disable()
            undo.callback(gc.enable)
        yield


class CachedDispatcher(Dispatcher):
    """What ``njit`` returns, but for our target, and kept in ``store`` as ``named_after``."""

    targetdescr = _TARGET

    def __init__(
        self, entry: Callable[..., Any], named_after: Any, store: Store, **options: Any
    ) -> None:
        super().__init__(
            entry, targetoptions={"nopython": True, **options}, pipeline_class=_Compiler
        )
        self._cache = _Cache(named_after, store)
        self._compiler.compile = _compiling()(self._compiler.compile)

    def _compilation_chain_init_hook(self) -> None:
        """Numba's extensions and implementations take long to import, and loading needs none."""

    def c_address(self, signature: Any) -> int:
        """An address at which it is called as in C. ``cfunc`` has one, but takes no cache."""
        self.compile(signature)
        return int(CompileResultWAP(self.overloads[signature]).address)
