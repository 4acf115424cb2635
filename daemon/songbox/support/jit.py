"""Compiles functions with numba, and keeps the machine code for the next start."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


class _QuickCache(FunctionCache):
    """numba imports its whole compiler before it loads cached code, which takes 0.3 s and is not needed."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba holds its compiler's lock here, so no other thread sees the replacement.
        target_context.refresh = lambda: rtsys.initialize(target_context)
        try:
            return super().load_overload(sig, target_context)  # type: ignore[no-untyped-call]
        finally:
            del target_context.refresh


def jit(function: Function) -> Function:
    """Compile at the first call. The compiled function releases the GIL, and does not check divisors.

    Write a loop in place of an array's `sum`, `min` or `max`, which would import SciPy at every start.
    """
    dispatcher: Any = njit(nogil=True, error_model="numpy")(function)
    # The service's account has no folder for the cache when it runs a command, and then compiles each time.
    with suppress(RuntimeError):
        dispatcher._cache = _QuickCache(function)  # type: ignore[no-untyped-call]
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """For a small part of a `jit` function, which is compiled and cached as a piece of that function."""
    return cast(Function, njit(forceinline=True, error_model="numpy")(function))


@inline
def copy(source: Any, target: Any, count: int) -> None:
    """Copy the start of an array. numba's own assignment of a slice is ten times slower."""
    for i in range(count):
        target[i] = source[i]
