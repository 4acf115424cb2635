"""The process that plays sounds on one card. It shares no stream with the recording."""

import ctypes
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from songbox.capture.devices import choose_format, leave_portaudio, portaudio, reopen_device
from songbox.capture.streams import STOPPED, start_stream, use_real_time_priority
from songbox.errors import SongboxError
from songbox.feedback.shared import Cue, Parcel, Vitals
from songbox.song import SAMPLE_RATE, Audio
from songbox.support.processes import ALL_ROWS, Report

BUFFER_S = 0.004
MAX_SLIP_MS = 5
"""A sound that falls this far behind its own start is cut off."""


class Voice(NamedTuple):
    """One target's sound. The channel counts from 1."""

    channel: int
    sound: Audio
    max_delay_ms: float


class Speaker(NamedTuple):
    """There is a cue for each voice. `others` names the config's other cards."""

    card: str
    others: list[str]
    voices: Parcel[list[Voice]]
    cues: "ctypes.Array[Cue]"
    vitals: Vitals


class Mixer:
    """Fills the card's blocks. A channel has one sound at a time, so sounds never add up past their level."""

    def __init__(self, voices: Sequence[Voice], cues: "ctypes.Array[Cue]", rate: int) -> None:
        self._voices = [voice._replace(sound=_at_rate(voice.sound, rate)) for voice in voices]
        self._cues, self._rate = cues, rate
        self._playing: dict[int, tuple[Audio, float]] = {}  # by channel: the rest, and when that is due

    def fill(self, block: NDArray[np.float32], output_time: float) -> None:
        """`output_time` is when the block's first sample will reach the output."""
        block.fill(0)
        for cue, (channel, sound, _) in zip(self._cues, self._voices, strict=True):
            if (asked := cue.asked) != cue.answered:
                is_in_time = output_time <= cue.deadline
                if is_in_time:
                    self._playing[channel] = sound, output_time
                cue.start = output_time if is_in_time else 0
                cue.answered = asked
        for channel, (rest, due) in list(self._playing.items()):
            if len(rest) and output_time <= due + MAX_SLIP_MS / 1000:
                block[: len(rest), channel - 1] = rest[: len(block)]
                self._playing[channel] = rest[len(block) :], due + len(block) / self._rate
            else:
                del self._playing[channel]


def play_cues(speaker: Speaker, report: Report) -> None:
    """Until it is told to stop."""
    try:
        _play(speaker)
    except SongboxError as error:
        report(ALL_ROWS, str(error))  # first, as leaving can hang
    with suppress(SongboxError):
        leave_portaudio()


def _play(speaker: Speaker) -> None:
    voices, vitals = speaker.voices.open(), speaker.vitals
    highest_channel = max(voice.channel for voice in voices)
    device = reopen_device(speaker.card, highest_channel, speaker.others, "output", vitals.card)
    rate, width = choose_format(device, highest_channel, "output")
    mixer, latency_s = Mixer(voices, speaker.cues, rate), math.inf

    def give(block: NDArray[np.float32], *_: Any) -> None:
        now = time.monotonic()
        mixer.fill(block, now + max(latency_s, len(block) / rate))
        if latency_s < math.inf:
            vitals.beat = now
        if vitals.is_stopping:
            raise portaudio().CallbackStop

    use_real_time_priority()
    # The card chooses the blocks, so that each call comes at its own time and not in a burst.
    stated_s, stopped = start_stream(
        device, "output", samplerate=rate, channels=width, latency=BUFFER_S, callback=give
    )
    # For a JACK port that states no latency, PortAudio's figure wraps round to days.
    stated_s = stated_s if stated_s < 3600 else 0
    if 1000 * stated_s >= min(voice.max_delay_ms for voice in voices):
        raise SongboxError(
            f"{device.name!r} alone delays sound by {1000 * stated_s:.0f} ms, so every playback would be "
            "late; use a card with shorter blocks, or raise `max_delay_ms`"
        )
    latency_s, vitals.card = stated_s, device.make.encode()
    stopped.wait()
    if not vitals.is_stopping:
        raise SongboxError(STOPPED)


def _at_rate(sound: Audio, rate: int) -> Audio:
    if rate == SAMPLE_RATE:
        return sound
    peak = np.abs(sound).max()  # resampling can overshoot
    return np.asarray(soxr.resample(sound, SAMPLE_RATE, rate).clip(-peak, peak), np.float32)
