"""Private sound servers that PortAudio sees as cards. They use Unix sockets only."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from rig import require, wait_for
from systems import require_linux

# The order in which ALSA numbers eight channels.
CHANNEL_MAP = "front-left,front-right,rear-left,rear-right,front-center,lfe,side-left,side-right"


@contextmanager
def running(command, **options):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def succeeds(command, env):
    return subprocess.run(command, env=env, capture_output=True).returncode == 0


@contextmanager
def private_env():
    """An environment in which none of the computer's own sound servers is found."""
    require_linux("virtual cards are made with ALSA")
    # Not under pytest's folder, whose name can be too long for a socket.
    with tempfile.TemporaryDirectory() as folder:
        yield os.environ | {
            "XDG_RUNTIME_DIR": folder,
            "XDG_CONFIG_HOME": folder,
            "PULSE_SERVER": f"unix:{folder}/no-server",
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={folder}/no-bus",
            "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={folder}/no-bus",
            "JACK_DEFAULT_SERVER": f"songbox-test-{os.getpid()}",
            "JACK_NO_START_SERVER": "1",
            "JACK_NO_AUDIO_RESERVATION": "1",
        }


@contextmanager
def pulse_card(name, env):
    """An 8-channel, 32 kHz card with a server of its own, so that it can die alone. Yields the server."""
    require("pulseaudio", "pactl", "pacat")
    folder = Path(env["XDG_CONFIG_HOME"])
    socket = folder / f"{name}.socket"
    (folder / "alsa").mkdir(exist_ok=True)
    with (folder / "alsa/asoundrc").open("a") as alsa:
        alsa.write(f'pcm.!{name} {{ type pulse server "unix:{socket}" device "card.monitor" }}\n')
    sink = f"sink_name=card format=s16le rate=32000 channels=8 channel_map={CHANNEL_MAP} norewinds=1"
    command = ["pulseaudio", "-n", "--use-pid-file=no", "--exit-idle-time=-1", "--disable-shm"]
    command += [f"--load=module-null-sink {sink}"]
    command += [f"--load=module-native-protocol-unix socket={socket} auth-anonymous=1"]
    with running(command, env=env | {"HOME": str(folder)}) as server:
        wait_for(lambda: succeeds(["pactl", f"--server=unix:{socket}", "info"], env))
        yield server


def play(name, env, songs):
    """Play {channel: audio} into a PulseAudio card, and return when it is over."""
    frames = np.zeros((max(map(len, songs.values())), 8), "<i2")
    for channel, audio in songs.items():
        frames[: len(audio), channel - 1] = np.clip(np.round(audio * 32768), -32768, 32767)
    command = ["pacat", f"--server=unix:{env['XDG_CONFIG_HOME']}/{name}.socket", "--raw", "--format=s16le"]
    command += ["--rate=32000", "--channels=8", f"--channel-map={CHANNEL_MAP}", "--latency-msec=2000"]
    subprocess.run(command, env=env, input=frames.tobytes(), check=True)


@contextmanager
def jack_server(env, rate, period, realtime=False, timeout_ms=2000):
    """A JACK server. PortAudio can open it at this rate only. A dead client stalls it for ten timeouts."""
    require("jackd", "jack_lsp")
    command = ["jackd", "--realtime" if realtime else "--no-realtime", "--sync", "--timeout", str(timeout_ms)]
    command += ["--name", env["JACK_DEFAULT_SERVER"]]
    command += ["-d", "dummy", "--rate", str(rate), "--period", str(period), "-C", "8", "-P", "8"]
    # SIGPIPE from a client that is gone would leave its name in JACK's list of servers, which holds only 8.
    with running(command, env=env, restore_signals=False) as server:
        wait_for(lambda: succeeds(["jack_lsp"], env))
        yield server
