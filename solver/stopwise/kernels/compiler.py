"""Compiles a kernel and all that it calls as one unit.

Numba makes each function a program of its own, optimised, with machine code and a wrapper for Python, and then
optimises it again in each caller. Here a callee stops at LLVM's intermediate code, which halves the time to compile.
"""

from typing import Any

from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


class _IntermediateCode(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Numba's first passes, without their cost for each function that is only declared."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        """Left to the caller."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _CalleeCompiler(Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _IntermediateCode(self.state.targetctx.codegen(), "callee")
        self.state.flags.no_cpython_wrapper = self.state.flags.no_compile = True


class Callee(CPUDispatcher):
    """A kernel as other kernels call it."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options, pipeline_class=_CalleeCompiler)

    def compile(self, signature: Any) -> Any:
        """Numba would compile a copy for each value of a constant argument."""
        return super().compile(tuple(map(types.unliteral, signature)))

    def add_overload(self, compiled: Any) -> None:
        compiled = compiled._replace(entry_point=object())  # there is no machine code, but callers need a key
        self.targetctx.insert_user_function(compiled.entry_point, compiled.fndesc, [compiled.library])
        self.overloads[tuple(compiled.signature.args)] = compiled
