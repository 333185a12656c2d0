"""A pytest plugin that marks the start of each test, so that a report can say which test lost or
kept the bytes. Without the preload it does nothing.
"""
import platform
import sys
from typing import Callable, Optional

# The next two are those of heapledger.h.
GREETING = 0x686561706C646772
PLACE_OF_MARK = 5  # In struct heapledger_functions, in words.
GETPID = {"x86_64": 39, "aarch64": 172}


def find_mark() -> Optional[Callable[[bytes], None]]:
    if sys.platform != "linux" or sys.maxsize < 2**32 or platform.machine() not in GETPID:
        return None
    try:
        import ctypes
    except ImportError:  # It is an optional part of Python.
        return None
    functions = ctypes.POINTER(ctypes.c_void_p)()
    ctypes.CDLL(None).syscall(ctypes.c_long(GETPID[platform.machine()]), ctypes.c_long(GREETING),
                              ctypes.byref(functions))
    return ctypes.PYFUNCTYPE(None, ctypes.c_char_p)(functions[PLACE_OF_MARK]) if functions else None


set_mark = find_mark()


def mark(name: str) -> None:
    if set_mark is not None:
        set_mark(name.encode(errors="backslashreplace"))


def pytest_runtest_logstart(nodeid: str) -> None:
    mark(nodeid)


def pytest_sessionfinish() -> None:
    mark("after the tests")
