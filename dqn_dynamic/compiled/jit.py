"""The kernel decorators, and methods on NamedTuples in compiled code."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.extending import overload, overload_method, register_jitable

from dqn_dynamic.compiled.cache import KernelCache
from dqn_dynamic.compiled.pipeline import CalleeCompiler, EntryCompiler

F = TypeVar("F", bound=Callable[..., Any])

# Kernels never allocate, so they run without reference counting, which would otherwise cost more
# than the arithmetic. No fastmath: sums keep their order, and so their bits, on every CPU.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_CALLEE = {**_OPTIONS, "pipeline_class": CalleeCompiler}
# Inlining dissolves the NamedTuples, which would otherwise be copied at every call.
_INLINED = {**_CALLEE, "forceinline": True}
_method_arities: dict[str, int] = {}


def kernel(function: F, nogil: bool = False) -> F:
    """Always runs compiled, whoever calls it. It may return an array only to another kernel."""
    dispatcher = numba.njit(pipeline_class=EntryCompiler, nogil=nogil, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)

    # Compiled callers get their own copy, which skips the slow-to-build Python entry point.
    @wraps(function)
    def call(*args: Any) -> Any:
        return dispatcher(*args)

    call.__dict__.update(dispatcher=dispatcher)
    overload(call, jit_options=_CALLEE, strict=False)(lambda *args: function)
    return cast(F, call)


def either(function: F) -> F:
    """Compiled when a kernel calls it, and plain Python when Python does."""
    return cast(F, register_jitable(**_INLINED)(function))


def either_method(function: F) -> F:
    """Like `either`, for a NamedTuple's method. Compiled code picks it by the tuple's class.

    The name becomes a method of every NamedTuple, so no field may have it.
    """
    name, arity = function.__name__, function.__code__.co_argcount
    if _method_arities.get(name, arity) != arity:
        raise TypeError(f"compiled methods named {name} must all take the same arguments")
    if name not in _method_arities:
        _method_arities[name] = arity

        @overload_method(types.BaseNamedTuple, name, jit_options=_INLINED, strict=False)
        @wraps(function)
        def resolve(self: Any, *args: Any) -> Any:
            return inspect.unwrap(getattr(self.instance_class, name))

    return function


def method(function: F) -> F:
    """Like `kernel`, for a NamedTuple's method."""
    return kernel(either_method(function))


def bound(compiled: Any, *args: Any) -> Callable[[], Any]:
    """A compiled method with its arguments, whose types Numba then need not find at every call."""
    args = compiled.__self__, *args
    return partial(compiled.dispatcher.compile(tuple(map(numba.typeof, args))), *args)
