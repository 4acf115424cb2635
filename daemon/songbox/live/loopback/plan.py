"""Chooses what the test plays, and where. Nothing here makes a sound."""

import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from songbox.config import Box, Config, Target
from songbox.config.host_apis import split_host_api
from songbox.config.tables import NOISE
from songbox.errors import SongboxError
from songbox.live.preflight import channels_of, prepare
from songbox.song import SAMPLE_RATE, Audio

TEST_NAME = "--loopback"
SOUNDS = 40
SOUND_MS, PAUSE_MS, FADE_MS = 200, 30, 1
BAND_HZ = (500, 7000)
LEVEL_DBFS = -30.0
LONGEST_DELAY_MS = 500


class LoopbackPlan(NamedTuple):
    boxes: list[Box]  # those on cards, and one without an input if no target plays on the output
    step_ms: int
    same_cards: Mapping[str, str]
    target: Target  # which has the output and the level

    @property
    def owner(self) -> Box | None:
        """The box whose targets play on the output."""
        output = self.target.output_device, self.target.output_channel
        return next((box for box in self.boxes if box.bird and output in channels_of(box, "output")), None)

    def describe(self) -> list[str]:
        target, owner = self.target, self.owner
        use = f"box {owner.name}, with the bird {owner.bird}" if owner else "no box"
        return [
            f"This test plays {SOUNDS} bursts of noise, each {SOUND_MS} ms long at {target.level_dbfs:g} "
            f"dBFS, on output {target.output_channel} of {target.output_device!r}.",
            f"The config uses that output for {use}. The test takes about 20 s.",
            "Unplug any loudspeaker from that output, and turn off the phantom power of one input.",
            "Then connect the output to that input with a cable.",
        ]

    def sounds(self) -> list[Audio]:
        """Each is different, so that a long delay cannot make one pass for another."""
        length, fade = (ms * SAMPLE_RATE // 1000 for ms in (SOUND_MS, FADE_MS))
        hz = np.fft.rfftfreq(length, 1 / SAMPLE_RATE)
        phases = np.exp(2j * np.pi * np.random.default_rng(0).random((SOUNDS, len(hz))))
        noise = np.fft.irfft(phases * ((hz >= BAND_HZ[0]) & (hz <= BAND_HZ[1])), length)
        noise *= np.minimum(np.minimum(np.arange(length), np.arange(length)[::-1]) / fade, 1)
        return list((noise * 10 ** (self.target.level_dbfs / 20) / np.abs(noise).max()).astype(np.float32))


def plan_test(config: Config, card: str | None, channel: int | None) -> LoopbackPlan:
    """Raises an error unless the cards are free, and it is certain which output is meant."""
    _refuse_running_daemon(config)
    boxes = [box for box in config.box if box.device or channels_of(box, "output")]
    if not any(box.device for box in boxes):
        raise SongboxError("no box has a `device`, so there is no sound card to test")
    card, channel = _choose_output(boxes, card, channel)
    targets = [target for box in boxes for target in box.target]
    own = [target for target in targets if (target.output_device, target.output_channel) == (card, channel)]
    playlists = [each for box in boxes for each in box.playlist]
    played_dbfs = [
        each.level_dbfs for each in playlists if (each.output_device, each.output_channel) == (card, channel)
    ]
    target = Target(
        TEST_NAME,
        "",
        play=NOISE,
        output_device=card,
        output_channel=channel,
        level_dbfs=min([LEVEL_DBFS, *(each.level_dbfs for each in own), *played_dbfs]),
        max_delay_ms=min((each.max_delay_ms for each in own), default=LONGEST_DELAY_MS),
    )
    # The cards are opened just as the daemon would open them, but no model or file is needed.
    boxes = [replace(box, file=None, model=None) for box in boxes]
    boxes += [] if own else [Box(TEST_NAME, "", target=(target,))]
    prepared = prepare(replace(config, box=boxes, provider="cpu", secret_key=None))
    if prepared.absent_cards:
        raise SongboxError("\n".join(dict.fromkeys(prepared.absent_cards.values())))
    return LoopbackPlan(boxes, config.step_ms, prepared.same_cards, target)


def _refuse_running_daemon(config: Config) -> None:
    """A sound server would share its card, and the test sounds would end up in an experiment."""
    host, _, port = config.http.replace("0.0.0.0:", "127.0.0.1:").rpartition(":")
    with suppress(OSError), socket.create_connection((host, int(port)), timeout=1):
        raise SongboxError(f"a daemon is running at {config.http}; stop it, as this test needs its cards")


def _choose_output(boxes: list[Box], card: str | None, channel: int | None) -> tuple[str, int]:
    outputs = list(dict.fromkeys(output for box in boxes for output in channels_of(box, "output")))
    cards = list(dict.fromkeys([name for name, _ in outputs] or [box.device for box in boxes if box.device]))
    if card:  # The config's names may have had its `host_api` added.
        named = [*cards, *(box.device for box in boxes if box.device)]
        cards = [next((name for name in named if split_host_api(name)[0] == card), card)]
    if not channel:
        if len(chosen := [output for output in outputs if output[0] in cards]) == 1:
            return chosen[0]
        raise SongboxError("say which output has the cable, with --output-channel; nothing was played")
    if len(cards) > 1:
        raise SongboxError(
            f"say which card has the output, with --output-device: {' or '.join(map(repr, cards))}; "
            "nothing was played"
        )
    return cards[0], channel
