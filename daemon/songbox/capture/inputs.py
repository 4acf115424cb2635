"""All the sources of a config, read as one."""

import time
from collections import defaultdict
from functools import partial
from pathlib import Path

from songbox.capture.card import record_card
from songbox.capture.files import Playback, play_files
from songbox.capture.source import Change, Source
from songbox.config import Config
from songbox.song import SAMPLE_RATE, Audio

POLL_S = 0.002


class Inputs:
    """Capture starts at the first `read`."""

    def __init__(self, config: Config) -> None:
        by_device = defaultdict(list)
        for index, box in enumerate(config.box):
            by_device[box.device].append(index)
        self.sources: list[Source] = []
        for device, indices in by_device.items():
            boxes = [config.box[index] for index in indices]
            if device:
                record = partial(record_card, device, [box.channel or 1 for box in boxes], config.step_ms)
                self.sources.append(Source(device, indices, record, is_card=True))
            else:
                playbacks = [Playback(Path(box.file), box.channel, box.loop) for box in boxes if box.file]
                self.sources.append(Source("files", indices, partial(play_files, playbacks), is_card=False))
        self.source_of = {box: source for source in self.sources for box in source.boxes}
        self._step_samples = config.step_ms * SAMPLE_RATE // 1000
        self._last_read = 0.0

    @property
    def are_over(self) -> bool:
        return all(source.is_over for source in self.sources)

    def wait(self) -> None:
        """Sleep for about a step. Waking just as a source completes one saves up to a step of delay."""
        leader = next((each for each in self.sources if each.state == "listening" and not each.is_over), None)
        deadline = self._last_read + 1.5 * self._step_samples / SAMPLE_RATE
        while (left_s := deadline - time.monotonic()) > 0:
            wait_s = leader.wait_s(self._step_samples) if leader else left_s
            if wait_s == 0:
                return
            time.sleep(min(wait_s if wait_s > 0 else POLL_S, left_s))

    def read(self) -> tuple[dict[int, Audio], list[Change]]:
        """The new audio of each box, and the breaks that follow it."""
        self._last_read = time.monotonic()
        audio: dict[int, Audio] = {}
        return audio, [change for source in self.sources for change in source.read(audio)]

    def close(self) -> list[Change]:
        return [change for source in self.sources for change in source.close()]
