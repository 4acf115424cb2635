"""The calls that only Windows has."""

import subprocess
import sys
import time

import pytest

from songbox.support import windows

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")


def test_the_precise_time_is_unix_time():
    before, precise, after = time.time(), windows.precise_time(), time.time()
    assert before - 1e-6 <= precise <= after + 0.016


@pytest.mark.slow
def test_a_process_changes_its_priority():
    script = """
import psutil
from songbox.support import windows
windows.lower_priority()
assert psutil.Process().nice() == psutil.BELOW_NORMAL_PRIORITY_CLASS
windows.raise_priority()
assert psutil.Process().nice() == psutil.HIGH_PRIORITY_CLASS
"""
    subprocess.run([sys.executable, "-c", script], check=True)
