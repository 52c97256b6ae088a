"""Compiling with numba, once for all runs."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """The code is cached beside its source or, if that is read-only, in the user's cache folder."""
    kernel: Any = njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # neither can be written, so it compiles in each run
        kernel.enable_caching()
    return cast(Function, kernel)
