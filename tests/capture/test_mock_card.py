"""The mock card has the faults of hardware, as the real PortAudio sees them."""

import subprocess
import sys

import pytest
from mock_card import MockCard
from sound_servers import private_env

SCRIPT = """
import numpy as np, pytest, sounddevice as sd
with pytest.raises(sd.PortAudioError, match="Invalid sample rate"):
    sd.InputStream(32_000, device="usb")
with sd.InputStream(48_000, 64, "usb", latency=0.05):
    with pytest.raises(sd.PortAudioError, match="unavailable"):
        sd.InputStream(48_000, 64, "usb", latency=0.05)
    with pytest.raises(sd.PortAudioError, match="Invalid argument"):
        sd.OutputStream(48_000, 64, "usb", latency=0.01)
sound = np.zeros((24_000, 1), np.float32)
sound[4800] = 0.5
heard = sd.playrec(sound, 48_000, 2, device="usb", latency=0.2, blocking=True)
print(*heard.max(axis=0))
"""


@pytest.mark.slow
def test_it_is_exclusive_has_one_format_and_carries_a_cable():
    with private_env() as env:
        card = MockCard("usb", env, inputs=2, outputs=4)
        card.connect(1, 2, delay_frames=100, leakage=0.01)
        result = subprocess.run([sys.executable, "-c", SCRIPT], env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        assert list(map(float, result.stdout.split())) == pytest.approx([0.005, 0.5], rel=0.001)
        # PortAudio copies an odd last channel to the next.
        assert card.played().max(axis=0) == pytest.approx([0.5, 0.5, 0, 0], abs=1e-6)
