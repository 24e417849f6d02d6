"""Calling back into Python by an address, so that no kernel is compiled for the user's code."""

import ctypes
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

Callback = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)


@intrinsic
def call_back(_: Any, address: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Four integers in and one out. ctypes swallows exceptions, so the callee must catch them."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(64)
        pointer = builder.inttoptr(args[0], ir.FunctionType(word, [word] * 4).as_pointer())
        return builder.call(pointer, args[1:])

    return types.int64(*[types.int64] * 5), generate
