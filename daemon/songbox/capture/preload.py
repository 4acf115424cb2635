"""Run once by the server that workers are forked from, so that they share what it has loaded.

PortAudio's library is among that, but is not started: each worker must list the cards for itself.
"""

import ctypes
import gc
import importlib
from contextlib import suppress
from pathlib import Path

from songbox.support.processes import ignore_signals

MODULES = (
    "songbox.capture.inputs",
    "songbox.cli",  # which the `songbox` script imports again in every worker
    "_sounddevice",
    "ctypes.util",
    "multiprocessing.popen_forkserver",
    "multiprocessing.sharedctypes",
    "pkgutil",
    "platform",
    "sysconfig",
)
# Listing the cards loads these, and with them codecs that take 6 MB in each process.
ALSA_PLUGINS = [f"{folder}/alsa-lib/libasound_module_pcm_*.so" for folder in ("lib*", "lib/*")]

ignore_signals()
for name in MODULES:
    importlib.import_module(name)
for library in ("libportaudio.so.2", *(path for each in ALSA_PLUGINS for path in Path("/usr").glob(each))):
    with suppress(OSError):
        ctypes.CDLL(str(library))
gc.freeze()  # or each worker's first collection would copy every page
