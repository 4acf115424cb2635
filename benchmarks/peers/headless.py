"""Import this before Moove, whose work is interleaved with dialogs and sound devices.

These stand-ins press OK, print what a dialog would say, and play nothing.
"""

import sys
from unittest import mock

for name in (
    "PyQt6",
    "PyQt6.QtCore",
    "PyQt6.QtGui",
    "PyQt6.QtWidgets",
    "matplotlib.backends.backend_qtagg",
    "moove.qt_helpers",
    "sounddevice",
):
    sys.modules[name] = mock.MagicMock()
sys.modules["moove.qt_helpers"].show_info = lambda parent, title, message: print(f"{title}: {message}")
