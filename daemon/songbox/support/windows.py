"""What a daemon must ask of Windows, where Python's standard library has no call for it."""

import ctypes
import sys
import time
from collections.abc import Callable

_ES_CONTINUOUS, _ES_SYSTEM_REQUIRED = 0x80000000, 0x1
_BELOW_NORMAL_PRIORITY_CLASS, _HIGH_PRIORITY_CLASS = 0x4000, 0x80
_THIS_PROCESS = ctypes.c_void_p(-1)
_CTRL_CLOSE_EVENT, _CTRL_SHUTDOWN_EVENT = 2, 6
_CLOSING_S = 60  # Windows ends the process sooner than this.
_UNIX_EPOCH_FILETIME = 116_444_736_000_000_000

_handlers: list[object] = []  # Windows calls these until the process has gone.

if sys.platform == "win32":
    _kernel32 = ctypes.WinDLL("kernel32")

    def precise_time() -> float:
        """Like time.time(), which before Python 3.13 advances in steps of 15.6 ms here."""
        ticks = ctypes.c_int64()
        _kernel32.GetSystemTimePreciseAsFileTime(ctypes.byref(ticks))
        return (ticks.value - _UNIX_EPOCH_FILETIME) / 1e7

    def stay_awake() -> None:
        """Keeps the computer from sleeping, and lets this process's timeouts end after 1 ms, not 15.6."""
        _kernel32.SetThreadExecutionState(ctypes.c_uint32(_ES_CONTINUOUS | _ES_SYSTEM_REQUIRED))
        ctypes.WinDLL("winmm").timeBeginPeriod(1)

    def lower_priority() -> None:
        _kernel32.SetPriorityClass(_THIS_PROCESS, _BELOW_NORMAL_PRIORITY_CLASS)

    def raise_priority() -> None:
        """This is the highest class that needs no special rights."""
        _kernel32.SetPriorityClass(_THIS_PROCESS, _HIGH_PRIORITY_CLASS)

    def on_console_close(stop: Callable[[], None]) -> None:
        """Calls `stop` when the window is closed or the computer shuts down, and waits for the exit."""

        def handle(event: int) -> bool:
            if event in (_CTRL_CLOSE_EVENT, _CTRL_SHUTDOWN_EVENT):
                stop()
                time.sleep(_CLOSING_S)  # The process is killed as soon as this returns.
            return False

        _handlers.append(ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint32)(handle))
        _kernel32.SetConsoleCtrlHandler(_handlers[-1], True)
