"""Numba pipelines that optimise the game loop once.

Numba optimises each function and turns it into machine code together with all that it calls, so
a kernel seven calls deep is built eight times. These leave all that to the outermost kernel. They
lean on Numba's internals, which is why pyproject.toml caps that version.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core import config
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Unoptimised(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        # Numba writes to each function's environment pointer, so those alone must exist.
        variables = self._final_module.global_variables
        pointers = "\n".join(str(found) for found in variables if "NumbaEnv" in found.name)
        self._codegen._add_module(llvm.parse_assembly(pointers))
        self._finalized = True


class _Optimised(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=int(config.OPT))
        options.loop_vectorization = True
        # Blocks are wide already; unrolling them only lengthens the build.
        options.loop_unrolling = options.loop_interleaving = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class CalleeCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *args: Any) -> None:
        super().__init__(typing, target, _Unoptimised(target.codegen(), "callee"), *args)


class EntryCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *args: Any) -> None:
        library = _Optimised(target.codegen(), "entry")
        library.enable_object_caching()
        super().__init__(typing, target, library, *args)
