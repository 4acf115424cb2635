"""Measures a box's syllables after they have been published, or its sounds if it has no model."""

import math
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from songbox.acoustics.measuring import MARGIN, MAX_HELD_SAMPLES, AudioHistory, measure_syllable
from songbox.acoustics.sounds import SoundFinder
from songbox.events import SyllableEvent
from songbox.live.outputs import Outputs
from songbox.live.series import ModelSeries
from songbox.live.sound_limit import SoundLimit
from songbox.model.series import HarmonicSeries
from songbox.recordings.masks import SampleSpan
from songbox.song import SAMPLE_RATE, Audio
from songbox.store.database.counts import CountsKey
from songbox.store.database.measures import MeasuredSound, SyllableMeasures
from songbox.store.song.buffers import to_pcm
from songbox.store.song.unfinished import FULL_SCALE, Pcm


class BoxMeasures:
    """A syllable waits here for the audio just after it, and then in the queue for the loop's spare time.

    The audio is the recorder's, in 16 bits, so that the saved song gives the same measures.
    """

    def __init__(
        self,
        key: CountsKey,
        series: ModelSeries | None,
        time_of: Callable[[int], float],
        outputs: Outputs,
        is_presented: Callable[[int, int], bool],
    ) -> None:
        self._key, self._time_of, self._is_presented = key, time_of, is_presented
        self._database, self._queue = outputs.database, outputs.measuring
        self._series = series
        self._limit = SoundLimit(key, outputs.database.save_loss)
        self._waiting: deque[tuple[SampleSpan, SyllableEvent | None, int | None]] = deque()
        self._last_offset: int | None = None
        self._restart(0)

    def on_syllable(self, event: SyllableEvent) -> None:
        if event.masked:  # It holds the playback, or was cut short by it. The next gap is not known either.
            self._last_offset = None
        else:
            self._add((event.onset_sample, event.offset_sample), event)

    def advance(self, chunk: Pcm, settled: int) -> None:
        """Takes the next half second or so. No syllable that is still to come starts before `settled`."""
        self._take(chunk, is_last=False)
        self._queue_until(self._history.end - MARGIN)
        if self._finder:
            settled = self._finder.settled_sample
        if self._waiting:
            settled = min(settled, self._waiting[0][0][0])
        self._history.forget_before(max(settled, self._history.end - MAX_HELD_SAMPLES))

    def on_break(self, last_chunk: Pcm, next_sample: int) -> None:
        self._take(last_chunk, is_last=True)
        self._queue_until(math.inf)
        if series := self._series:  # It is queued, so that it follows the syllables that still wait.
            self._queue.add(lambda _: series.measure_rare_classes(), np.zeros(0, np.float32))
        self._limit.record_loss()
        self._restart(next_sample)

    def _restart(self, sample: int) -> None:
        self._history = AudioHistory(sample)
        self._finder = None if self._key.model else SoundFinder(sample)
        self._last_offset = None

    def _add(self, span: SampleSpan, event: SyllableEvent | None) -> None:
        self._waiting.append((span, event, self._last_offset))
        self._last_offset = span[1]

    def _take(self, chunk: Pcm, is_last: bool) -> None:
        self._history.add(audio := _from_pcm(chunk))
        for span in self._finder.add(audio, is_last) if self._finder else ():
            if self._is_presented(*span):
                self._last_offset = None
            elif self._limit.allows(self._time_of(span[0])):
                self._add(span, None)
            else:
                self._last_offset = span[1]

    def _queue_until(self, sample: float) -> None:
        while self._waiting and self._waiting[0][0][1] <= sample:
            span, event, last_offset = self._waiting.popleft()
            if event:
                job = partial(self._measure_syllable, event, span, last_offset)
            else:
                job = partial(self._measure_sound, self._time_of(span[0]), span, last_offset)
            self._queue.add(job, self._history.with_margins(*span))

    def _measure_syllable(
        self, event: SyllableEvent, span: SampleSpan, last_offset: int | None, audio: Audio | None
    ) -> None:
        database, run, serial = self._database, event.run, event.serial

        def save(audio: Audio | None, series: HarmonicSeries | None) -> None:
            database.save(SyllableMeasures(run, serial, measure_syllable(audio, span, last_offset, series)))

        save(audio, self._series.known.get(event.label) if self._series else None)
        if self._series and audio is not None and self._series.wants(event.label):
            pcm = to_pcm(audio)  # It may be held for a while, and this is the smaller.
            self._series.learn_from(
                event.label,
                audio,
                lambda series: self._queue.add(partial(save, series=series), _from_pcm(pcm)),
            )

    def _measure_sound(
        self, onset_time: float, span: SampleSpan, last_offset: int | None, audio: Audio | None
    ) -> None:
        measures = measure_syllable(audio, span, last_offset, None)
        own = self._key.box, self._key.bird, self._database.run, next(self._queue.sound_serials)
        offset_time = onset_time + (span[1] - span[0]) / SAMPLE_RATE
        self._database.save(MeasuredSound(*own, *span, onset_time, offset_time, measures))


def _from_pcm(pcm: Pcm) -> Audio:
    return np.multiply(pcm, 1 / FULL_SCALE, dtype=np.float32)
