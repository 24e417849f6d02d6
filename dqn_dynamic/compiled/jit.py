"""The kernel decorators, methods and records for NamedTuples, and calls back into Python.

Numba optimises each function together with all that it calls, so a kernel seven calls deep would
be built eight times. The pipelines here leave that work to the outermost kernel. They and the
cache lean on Numba's internals, which is why pyproject.toml caps its version.
"""

import ctypes
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
import numpy as np
from filelock import FileLock
from llvmlite import ir
from numba import types
from numba.core import config
from numba.core.caching import CompileResultCacheImpl, FunctionCache, InTreeCacheLocator
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic, overload, overload_method, register_jitable

from dqn_dynamic.system.cache import kernel_cache

F = TypeVar("F", bound=Callable[..., Any])


class _UnoptimisedLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        # Numba writes to each function's environment pointer, so those alone must exist.
        variables = self._final_module.global_variables
        pointers = [str(variable) for variable in variables if "NumbaEnv" in variable.name]
        self._codegen._add_module(llvm.parse_assembly("\n".join(pointers)))
        self._finalized = True


class _OptimisedLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=int(config.OPT))
        options.loop_vectorization = True
        # Blocks are wide already, so unrolling them only lengthens the build.
        options.loop_unrolling = False
        options.loop_interleaving = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _CalleeCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *args: Any) -> None:
        super().__init__(typing, target, _UnoptimisedLibrary(target.codegen(), "callee"), *args)


class _EntryCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *args: Any) -> None:
        library = _OptimisedLibrary(target.codegen(), "entry")
        library.enable_object_caching()
        super().__init__(typing, target, library, *args)


class _Locator(InTreeCacheLocator):
    """One cache for the same sources, wherever they are installed."""

    def get_cache_path(self) -> str:
        return str(kernel_cache() / Path(self._py_file).parent.name)

    def get_source_stamp(self) -> int:
        return 0  # The folder's name is a hash of the sources already.


class _CacheFiles(CompileResultCacheImpl):
    _locator_classes = (_Locator,)


class _KernelCache(FunctionCache):
    """Numba's cache, made safe to share, to damage and to fill up.

    Without the lock, two processes could file two signatures of a kernel under one number.
    """

    _impl_class = _CacheFiles

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError), self._lock():
            try:
                return super().load_overload(signature, context)
            except Exception:  # pickle and LLVM each have many ways to reject a damaged file.
                self.flush()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError), self._lock():
            super().save_overload(signature, compiled)

    def _lock(self) -> FileLock:
        return FileLock(kernel_cache() / "index.lock")


# Kernels never allocate, so they run without reference counting, which would otherwise cost more
# than the arithmetic. Without fastmath, sums keep their order, and so their bits, on every CPU.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_CALLEE = {**_OPTIONS, "pipeline_class": _CalleeCompiler}
# Inlining dissolves the NamedTuples, which would otherwise be copied at every call.
_INLINED = {**_CALLEE, "forceinline": True}
_method_arities: dict[str, int] = {}


def kernel(function: F, nogil: bool = False) -> F:
    """Always runs compiled, whoever calls it. It may return an array only to another kernel."""
    dispatcher = numba.njit(pipeline_class=_EntryCompiler, nogil=nogil, **_OPTIONS)(function)
    dispatcher._cache = _KernelCache(function)

    # Compiled callers get their own copy, which skips the slow-to-build Python entry point.
    @wraps(function)
    def call(*args: Any) -> Any:
        return dispatcher(*args)

    call.__dict__.update(dispatcher=dispatcher)
    overload(call, jit_options=_CALLEE, strict=False)(lambda *args: function)
    return cast(F, call)


def jitable(function: F) -> F:
    """Compiled and inlined when a kernel calls it, and plain Python when Python does."""
    return cast(F, register_jitable(**_INLINED)(function))


def jitable_method(function: F, inline: str = "never") -> F:
    """Like `jitable`, for a NamedTuple's method. Compiled code picks it by the tuple's class.

    The name becomes a method of every NamedTuple, so no field may have it.
    """
    name = function.__name__
    arity = function.__code__.co_argcount
    if _method_arities.get(name, arity) != arity:
        raise TypeError(f"compiled methods named {name} must all take the same arguments")
    if name not in _method_arities:
        _method_arities[name] = arity

        @overload_method(
            types.BaseNamedTuple, name, jit_options=_INLINED, strict=False, inline=inline
        )
        @wraps(function)
        def resolve(self: Any, *args: Any) -> Any:
            return inspect.unwrap(getattr(self.instance_class, name))

    return function


def view_method(function: F) -> F:
    """A `jitable_method` that is pasted into its caller. Its tuple may then hold a record."""
    return jitable_method(function, inline="always")


def method(function: F) -> F:
    """Like `kernel`, for a NamedTuple's method."""
    return kernel(jitable_method(function))


def bound(compiled: Any, *args: Any) -> Callable[[], Any]:
    """A compiled method with its arguments, whose types Numba then need not find at every call."""
    args = compiled.__self__, *args
    return partial(compiled.dispatcher.compile(tuple(map(numba.typeof, args))), *args)


def records(count: int, *fields: str) -> Any:
    """An array of `count` records of named int64 zeros, which kernels and Python can assign to."""
    layout = np.dtype([(field, np.int64) for field in fields], align=True)
    return np.zeros(count, np.dtype((np.record, layout)))


Callback = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)


@intrinsic
def call_back(_: Any, address: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Call the `Callback` at an address, so that no kernel is compiled for the user's code.

    It takes four integers and returns one. ctypes swallows exceptions, so it must catch its own.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(64)
        pointer = builder.inttoptr(args[0], ir.FunctionType(word, [word] * 4).as_pointer())
        return builder.call(pointer, args[1:])

    return types.int64(*[types.int64] * 5), emit
