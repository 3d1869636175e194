"""Functions that only compiled code calls, lowered to LLVM but optimised only inside a kernel.

Numba optimises and assembles a function again at each level of calls above it. Leaving that to
the top level alone halves the time of the first fit. A routine's flags are its own, whoever calls
it first: no fast-math, no allocation and no exceptions.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite.binding import Linkage
from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.cpu_options import FastMathOptions
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

F = TypeVar("F", bound=Callable[..., Any])


class _Unoptimized(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                # The loops are vectors already, and often run once: unrolling only slows them.
                function.add_function_attribute("optsize")

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def seal(self) -> None:
        """Hide the routines that this one calls, so that LLVM may drop their unused arguments."""
        self._ensure_finalized()
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                # Not merely internal: the loader would bind another kernel's routine of the same
                # name to this one, whose arguments LLVM may have changed.
                function.linkage = Linkage.private


@functools.cache
def lower_routine(function: Callable[..., Any], inline: bool, argument_types: Any) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.forceinline = False, inline
    flags.fastmath, flags.error_model = FastMathOptions(False), "numpy"
    typing, target = cpu_target.typing_context, cpu_target.target_context
    with global_compiler_lock:
        library = _Unoptimized(target.codegen(), function.__name__)
        return compiler.compile_extra(
            typing, target, function, argument_types, None, flags, {}, library
        )


def call_routine(context: Any, builder: Any, routine: Any, args: Any) -> Any:
    context.add_linking_libs([routine.library])
    return context.call_internal_no_propagate(builder, routine.fndesc, routine.signature, args)[1]


def _widened(argument: Any) -> Any:
    """Every integer is passed as an int64, so that a routine compiles once."""
    return types.int64 if isinstance(argument, types.Integer) else types.unliteral(argument)


def _register(function: F, inline: bool) -> F:
    class Template(AbstractTemplate):
        key = function

        def generic(self, args: Any, keywords: Any) -> Any:
            return lower_routine(function, inline, tuple(map(_widened, args))).signature

    infer_global(function, types.Function(Template))

    @lower_builtin(function, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call_routine(context, builder, lower_routine(function, inline, signature.args), args)

    return function


def helper(function: F) -> F:
    """Make a function callable from compiled code."""
    return _register(function, inline=False)


def inlined(function: F) -> F:
    """Like :func:`helper`, but LLVM always inlines it, which leaves its arithmetic as it is."""
    return _register(function, inline=True)
