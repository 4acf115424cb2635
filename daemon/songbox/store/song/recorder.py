"""Holds a box's last seconds of audio, and passes the song in them to the writer."""

import bisect
import sys
from collections import deque
from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple, TypeVar

import numpy as np

from songbox.grammar.bouts import is_bout_gap
from songbox.recordings.masks import MAX_MASK_GAP_SAMPLES, SampleSpan, SavedMask
from songbox.song import SAMPLE_RATE, UNKNOWN, Audio, Syllable
from songbox.store.song import detector
from songbox.store.song.detector import BLOCK, FRAME, Stretch
from songbox.store.song.unfinished import FULL_SCALE, Pcm, masks_within
from songbox.store.song.writer import OpenRecording

# All lengths are in samples.
CHUNK = 64 * FRAME
MARGIN = 2 * SAMPLE_RATE + 4 * FRAME  # This leaves 2 s even where the model puts an edge further out.
LONG_RECORDING = 60 * SAMPLE_RATE  # It ends at the next gap between bouts.
LONGEST_RECORDING = 300 * SAMPLE_RATE  # It ends between two syllables.
LONGEST_WAIT_FOR_MODEL = 10 * SAMPLE_RATE
LONGEST_ECHO = 8 * FRAME
EXCERPT = 4 * SAMPLE_RATE
MASKED_CONFIDENCE = 0.0

AnySpan = TypeVar("AnySpan", SampleSpan, SavedMask, Syllable)


class Excerpt(NamedTuple):
    """The start of a song-like stretch, with the syllables that the model found in it."""

    sounds: int
    pcm: Pcm
    syllables: list[Syllable]
    onset_sample: int = 0


class SongRecorder:
    """Cuts out song with a margin on each side. Samples count from the start of the box's stream.

    Bouts whose margins meet share a recording, so that no song is saved twice. `open_recording` is given the
    samples at which the recording and its song start.
    """

    def __init__(self, open_recording: Callable[[int, int], OpenRecording], stagger: int) -> None:
        self.end = 0
        self.detector, self._voice = detector.LoudnessDetector(), detector.VoiceDetector()
        self.excerpts: list[Excerpt] = []  # The box collects these.
        self.trust_labels = True
        self._open_recording = open_recording
        self._new_audio: list[Audio] = []
        # Boxes differ in their first chunk, so that their work falls in different ticks.
        self._chunk_due = self._first_chunk = CHUNK + stagger * FRAME % CHUNK
        self._chunks: deque[tuple[int, Pcm]] = deque()
        self._syllables: list[Syllable] = []
        self._loud: list[SampleSpan] = []
        self._voiced: list[SampleSpan] = []
        self._masks: list[SavedMask] = []
        self._was_masked = False
        self._to_save: list[tuple[int, int, bool]] = []  # Each is an onset, an offset, and True for a bout.
        self._recording: OpenRecording | None = None
        self._start = self._saved_until = self._song_end = self._chunks_end = self._voiced_until = 0

    def add(self, audio: Audio) -> bool:
        """Returns whether it is time to call `advance`."""
        self._new_audio.append(audio)
        self.end += len(audio)
        return self.end >= self._chunk_due

    def label(self, syllable: Syllable, is_masked: bool = False) -> None:
        """A masked syllable is `?` in the label file, even the target, so that no model learns it."""
        if is_masked:
            onset, offset, label, confidence = syllable
            syllable = Syllable(onset, offset, UNKNOWN, MASKED_CONFIDENCE)
            if label != UNKNOWN:
                self._masks.append(SavedMask(onset, offset, offset, label, confidence))
            elif self._was_masked and self._masks and onset - self._masks[-1].offset < MAX_MASK_GAP_SAMPLES:
                self._masks[-1] = self._masks[-1]._replace(offset=offset)
            else:
                self._masks.append(SavedMask(onset, offset, onset))
        self._syllables.append(syllable)
        self._was_masked = is_masked

    def keep_bout(self, onset: int, offset: int) -> None:
        """Saves a bout that the model has found. It may be called again as the bout grows."""
        self._to_save.append((onset, offset, True))

    def advance(self, undecided: int) -> None:
        """Processes the new audio. The model may yet find a bout that starts at `undecided` or later."""
        self._find_song(is_last=False)
        undecided = min(max(undecided, self.end - LONGEST_WAIT_FOR_MODEL), self._chunks_end)
        if (stretch := self.detector.stretch) and not stretch.examined:
            undecided = min(undecided, stretch.onset)
        self._save_until(min(self._song_end, undecided))
        undecided = min(undecided, self._undecided_voice)
        if self._recording:
            if undecided >= self._song_end + 2 * MARGIN:
                self._finish(self._song_end + MARGIN)
            elif self._saved_until - self._start >= LONGEST_RECORDING:
                self._finish(self._saved_until)
                self._include(self._saved_until, self._song_end)

        needed = self._saved_until if self._recording else undecided - MARGIN
        while self._chunks and self._chunks[0][0] + len(self._chunks[0][1]) <= min(needed, undecided):
            self._chunks.popleft()
        if not self._recording:
            self._syllables, self._masks = _after(self._syllables, needed), _after(self._masks, needed)

    def restart(self, sample: int) -> None:
        """The audio breaks off, and goes on at this sample. No recording spans a break."""
        self._find_song(is_last=True)
        self._finish(min(self._song_end + MARGIN, self.end))
        self._chunks.clear()
        self._syllables, self._loud, self._voiced, self._masks = [], [], [], []
        self.end = self._chunks_end = self._saved_until = self._song_end = self._voiced_until = sample
        self._chunk_due = sample + self._first_chunk

    def _find_song(self, is_last: bool) -> None:
        chunk = self._cut_chunk(is_last)
        spans, self._to_save = self._to_save, []
        for stretch in self.detector.find_song(*chunk, is_last):
            is_growing = stretch is self.detector.stretch
            if not stretch.examined and (not is_growing or self._chunks_end - stretch.onset >= EXCERPT):
                self._add_excerpt(stretch)
            self._loud += _sounds_after(stretch, self._loud[-1][1] if self._loud else -1)
            spans.append((stretch.onset, stretch.offset, False))
        for stretch in self._voice.find_song(*chunk, is_last):
            for onset, offset in _sounds_after(stretch, self._voiced_until):
                detector.append_span(self._voiced, onset, offset)
                # A sound's edges lie somewhere in its first and last blocks.
                spans.append((onset + BLOCK // 2, offset - BLOCK // 2, False))
            self._voiced_until = stretch.offset
        for onset, offset, is_bout in sorted(spans):
            if is_bout:
                self._include(min(onset, self._undecided_voice), offset).has_bout = True
            elif onset > self._undecided_voice:  # It waits, as a recording's start cannot be moved back.
                self._to_save.append((onset, offset, is_bout))
            else:
                self._include(onset, offset)

    @property
    def _undecided_voice(self) -> int:
        """The onset of a call that may yet prove to be the start of song, or else a sample yet to come."""
        stretch = self._voice.stretch
        return stretch.onset if stretch and not stretch.is_song_like else sys.maxsize

    def _cut_chunk(self, is_last: bool) -> tuple[int, Audio]:
        if not self._new_audio:
            return self._chunks_end, np.zeros(0, np.float32)
        audio, start = np.concatenate(self._new_audio), self._chunks_end
        length = len(audio) if is_last else len(audio) // BLOCK * BLOCK
        audio, self._new_audio = audio[:length], [] if is_last else [audio[length:].copy()]
        self._chunks_end += length
        self._chunk_due = self.end + CHUNK
        scaled = audio * FULL_SCALE
        scaled.clip(-FULL_SCALE, FULL_SCALE - 1, out=scaled)
        self._chunks.append((start, np.rint(scaled, out=scaled).astype("<i2")))
        return start, audio

    def _add_excerpt(self, stretch: Stretch) -> None:
        stretch.examined = True
        start, stop = stretch.onset - 8 * FRAME, stretch.offset + 8 * FRAME
        inside = (each for each in self._syllables if start <= each.onset_sample < stop)
        unmasked = [each for each in inside if each.confidence != MASKED_CONFIDENCE]
        self.excerpts.append(Excerpt(len(stretch.sounds), self._read(start, stop), unmasked, stretch.onset))

    def _include(self, onset: int, offset: int) -> OpenRecording:
        """Puts this song in the open recording, or in a new one."""
        pause = onset - self._song_end
        is_long = self._song_end - self._start >= LONG_RECORDING
        if is_bout_gap(self._song_end, onset) if is_long else pause >= 2 * MARGIN:
            self._finish(self._song_end + min(pause // 2, MARGIN))
        if not self._recording:
            oldest = self._chunks[0][0] if self._chunks else self._chunks_end
            self._start = self._saved_until = max(onset - MARGIN, self._saved_until, oldest)
            self._recording = self._open_recording(self._start, max(onset, self._start))
        self._song_end = max(self._song_end, offset)
        return self._recording

    def _save_until(self, sample: int) -> None:
        recording, start = self._recording, self._start
        if recording and self._masks:  # These go first, so that no audio is on the disk without its masks.
            recording.masks = masks_within(self._masks, start)
        if recording and sample > self._saved_until:
            recording.add(pcm := self._read(self._saved_until, sample))
            self._saved_until += len(pcm)

    def _finish(self, sample: int) -> None:
        """Ends the open recording, if there is one."""
        if not self._recording:
            return
        self._save_until(sample)
        stop, labels = self._saved_until, None
        if self._recording.has_bout and self.trust_labels:
            sounds = self._loud + _soft_song(self._voiced, self._syllables, self._loud)
            labels = label_rows(self._syllables, sounds, self._start, stop)
        self._recording.finish(labels)
        self._recording = None
        self._syllables, self._masks = _after(self._syllables, stop), _after(self._masks, stop)
        self._loud, self._voiced = _after(self._loud, stop), _after(self._voiced, stop)

    def _read(self, start: int, stop: int) -> Pcm:
        chunks = [(first, pcm) for first, pcm in self._chunks if start - len(pcm) < first < stop]
        parts = [pcm[max(start - first, 0) : stop - first] for first, pcm in chunks]
        return np.concatenate([np.zeros(0, "<i2"), *parts])


def _after(spans: list[AnySpan], sample: int) -> list[AnySpan]:
    return [span for span in spans if span[1] > sample]


def _sounds_after(stretch: Stretch, sample: int) -> list[SampleSpan]:
    first = bisect.bisect(stretch.sounds, sample, key=lambda sound: sound[1])
    return [(max(onset, sample), offset) for onset, offset in stretch.sounds[first:]]


def _soft_song(
    voiced: list[SampleSpan], syllables: list[Syllable], loud: list[SampleSpan]
) -> list[SampleSpan]:
    """The voiced sounds that lie clear of all syllables and loud sounds, where they are as dense as song."""
    known = sorted([*loud, *(syllable[:2] for syllable in syllables)])
    ends = list(accumulate((offset for _, offset in known), max))
    runs: list[list[SampleSpan]] = []
    for onset, offset in voiced:
        before = bisect.bisect(known, (offset + BLOCK, 0))
        if not before or ends[before - 1] + BLOCK <= onset:
            if not runs or is_bout_gap(runs[-1][-1][1], onset):
                runs.append([])
            runs[-1].append((onset, offset))
    dense = (run for run in runs if sum(off - on for on, off in run) >= detector.MIN_SOUND_SAMPLES)
    return [sound for run in dense for sound in run]


def label_rows(syllables: list[Syllable], sounds: list[SampleSpan], start: int, stop: int) -> list[Syllable]:
    """A recording's labels. Sound that the model missed is `?`, or training would learn it as silence."""
    rows = list(syllables)
    onsets = [syllable.onset_sample for syllable in syllables]
    for onset, offset in sounds:
        near = syllables[max(bisect.bisect(onsets, onset) - 1, 0) : bisect.bisect(onsets, offset)]
        touching = [each for each in near if each.offset_sample > onset and each.onset_sample < offset]
        edges = [onset, *(edge for each in touching for edge in each[:2]), offset]
        known = {edge for each in touching if each.label != UNKNOWN for edge in each[:2]}
        for first, last in zip(edges[::2], edges[1::2], strict=True):
            # Beside a recognised syllable, a short remainder is its echo or the gap before the next.
            if last - first >= (1 if known.isdisjoint((first, last)) else LONGEST_ECHO):
                rows.append(Syllable(first, last, UNKNOWN, 0.0))
    return [
        Syllable(onset - start, offset - start, label, confidence)
        if start <= onset and offset <= stop
        else Syllable(max(onset, start) - start, min(offset, stop) - start, UNKNOWN, 0.0)
        for onset, offset, label, confidence in sorted(rows)
        if onset < stop and offset > start
    ]
