"""Compiling many small functions as one program.

numba optimises each function three times and makes machine code of it, and then does all that again within every
function that calls it. For a sampler whose moves are six calls deep that is most of the wait. Here a function that
compiled code calls stays as plain LLVM code, and is optimised once, within the function that Python calls.

It suits only functions without reference counts, since numba's extra passes are there to prune those.
"""

import gc
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any, ClassVar

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Whole(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _Part(_Whole):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """With no machine code, there is no place for the function's Python environment."""
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class UnsweptCompiler(Compiler):
    """numba's own, without Python's collector, whose passes over the compiler's objects are a tenth of the time."""

    def compile_extra(self, function: Any) -> Any:
        with ExitStack() as stack:
            if gc.isenabled():
                gc.disable()
                stack.callback(gc.enable)
            return super().compile_extra(function)


class WholeCompiler(UnsweptCompiler):
    """The `pipeline_class` of a function that Python calls."""

    library: ClassVar[Any] = _Whole

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class PartCompiler(WholeCompiler):
    """That of a function that only compiled code calls."""

    library = _Part
