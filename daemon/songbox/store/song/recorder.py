"""Holds a box's last seconds of audio, and passes the song in them to the writer."""

import bisect
import sys
from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import NamedTuple, TypeVar

import numpy as np

from songbox.config.tables import SaveMode
from songbox.grammar.bouts import MIN_SONG_LIKE_SAMPLES, is_bout_gap
from songbox.recordings.masks import MAX_MASK_GAP_SAMPLES, SampleSpan, SavedMask
from songbox.song import SAMPLE_RATE, UNKNOWN, Audio, Syllable
from songbox.store.song import detector
from songbox.store.song.buffers import ExtraChannels, PcmBuffer, to_pcm
from songbox.store.song.detector import BLOCK, FRAME, Stretch
from songbox.store.song.unfinished import Pcm, masks_within
from songbox.store.song.writer import OpenRecording

# All lengths are in samples.
CHUNK = 64 * FRAME
MARGIN = 2 * SAMPLE_RATE + 4 * FRAME  # This leaves 2 s even where the model puts an edge further out.
LONG_RECORDING = 60 * SAMPLE_RATE  # It ends at the next gap between bouts.
LONGEST_RECORDING = 300 * SAMPLE_RATE  # It ends between two syllables.
CONTINUOUS_RECORDING = 240 * SAMPLE_RATE  # It ends in the next silence of twice CONTINUOUS_MARGIN.
CONTINUOUS_MARGIN = SAMPLE_RATE // 2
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
    samples at which the recording and its song start. In the mode `sounds`, any sound counts as song. In
    `continuous`, a recording is always open, and the sounds only say where it may end.
    """

    def __init__(self, open_recording: Callable[[int, int], OpenRecording], stagger: int) -> None:
        self.end = 0
        self.detector, self._voice = detector.LoudnessDetector(), detector.VoiceDetector()
        self.excerpts: list[Excerpt] = []  # The box collects these.
        self.latest_chunk: Pcm = np.zeros(0, "<i2")  # This is what the last `advance` or `restart` took in.
        self.trust_labels = True
        self.sung_until: int | None = None  # This is the end of the latest song, in any mode.
        self._open_recording = open_recording
        self._mode: SaveMode = "song"
        self._extra = ExtraChannels()
        self._new_audio: list[Audio] = []
        # Boxes differ in their first chunk, so that their work falls in different ticks.
        self._chunk_due = self._first_chunk = CHUNK + stagger * FRAME % CHUNK
        self._chunks = PcmBuffer()
        self._syllables: list[Syllable] = []
        self._loud: list[SampleSpan] = []
        self._voiced: list[SampleSpan] = []
        self._masks: list[SavedMask] = []
        self._was_masked = False
        self._presentations: list[SampleSpan] = []
        self._to_save: list[tuple[int, int, bool]] = []  # Each is an onset, an offset, and True for a bout.
        self._recording: OpenRecording | None = None
        self._start = self._saved_until = self._song_end = self._chunks_end = self._voiced_until = 0
        self._bout_end = 0

    def configure(self, mode: SaveMode, extra_channels: tuple[int, ...]) -> None:
        """These hold from the next sample on. The audio so far is saved as it would have been."""
        if self._mode not in (mode, "song"):
            self._to_save.append((self._chunks_end, self.end, False))
            if self._mode == "continuous":
                self._song_end = max(self._song_end, self.end)
        self._mode = mode
        self._extra.choose(extra_channels, self.end)

    def add_extra(self, audio: Mapping[int, Audio]) -> None:
        """Takes the other inputs by channel. The next `add` has the microphone's part of the same samples."""
        self._extra.add(self.end, audio)

    def add(self, audio: Audio) -> bool:
        """Returns whether it is time to call `advance`."""
        self._new_audio.append(audio)
        self.end += len(audio)
        return self.end >= self._chunk_due

    def label(self, syllable: Syllable, is_masked: bool = False) -> None:
        """A masked syllable is `?` in the label file, even the target, so that no model learns it."""
        if self._presentations and self._presented_in(*syllable[:2]):
            return
        if is_masked:
            onset, offset, label, confidence = syllable
            syllable = Syllable(onset, offset, UNKNOWN, MASKED_CONFIDENCE)
            if label != UNKNOWN:
                self._masks.append(SavedMask(onset, offset, offset, label, confidence))
            elif self._was_masked and self._masks and onset - self._masks[-1].offset < MAX_MASK_GAP_SAMPLES:
                self._masks[-1] = self._masks[-1]._replace(offset=offset)
            else:
                self._masks.append(SavedMask(onset, offset, onset))
        if self._mode != "song":  # The model can find a sound that is too soft for the detectors.
            self._to_save.append((syllable.onset_sample, syllable.offset_sample, False))
        self._syllables.append(syllable)
        self._was_masked = is_masked

    def mask_presentation(self, start: int, end: int) -> None:
        """A playlist may be heard in these samples, so they are not song. It is called again with the end."""
        self._presentations = [span for span in self._presentations if span[0] != start] + [(start, end)]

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
        if self._mode == "continuous":
            self._save_silence(undecided - CONTINUOUS_MARGIN)
        elif self._recording:
            if undecided >= self._song_end + 2 * MARGIN:
                self._finish(self._song_end + MARGIN)
            elif self._saved_until - self._start >= LONGEST_RECORDING:
                self._split()

        needed = self._saved_until if self._recording else undecided - MARGIN
        self._chunks.drop_before(min(needed, undecided))
        self._extra.drop_before(self._chunks.start(self._chunks_end))
        if not self._recording:
            self._syllables, self._masks = _after(self._syllables, needed), _after(self._masks, needed)
            self._presentations = _after(self._presentations, needed)

    def restart(self, sample: int) -> None:
        """The audio breaks off, and goes on at this sample. No recording spans a break."""
        self._find_song(is_last=True)
        self._finish(self.end if self._mode == "continuous" else min(self._song_end + MARGIN, self.end))
        self._chunks, self._extra = PcmBuffer(), ExtraChannels(self._extra.at(self.end))
        self._syllables, self._loud, self._voiced, self._masks = [], [], [], []
        self.end = self._chunks_end = self._saved_until = self._song_end = self._voiced_until = sample
        self._chunk_due, self._bout_end = sample + self._first_chunk, sample

    def _find_song(self, is_last: bool) -> None:
        chunk = self._cut_chunk(is_last)
        spans, self._to_save = self._to_save, []
        if self._mode == "continuous" and not self._recording and self._chunks_end > self._saved_until:
            self._open(self._saved_until, self._saved_until)
        masks = self._presented_in(chunk[0], self._chunks_end)
        loud, voiced = (each.find_stretches(*chunk, is_last, masks) for each in (self.detector, self._voice))
        if ends := [each.offset for each in loud + voiced if each.is_song_like]:
            self.sung_until = max(self.sung_until or 0, *ends)
        if self._mode != "song":
            spans += [(max(start, chunk[0]), min(end, self._chunks_end), False) for start, end in masks]
            spans += [(each.onset, each.offset, False) for each in loud + voiced if not each.is_song_like]
        for stretch in (each for each in loud if each.is_song_like):
            is_growing = stretch is self.detector.stretch
            if not stretch.examined and (not is_growing or self._chunks_end - stretch.onset >= EXCERPT):
                self._add_excerpt(stretch)
            self._loud += _sounds_after(stretch, self._loud[-1][1] if self._loud else -1)
            spans.append((stretch.onset, stretch.offset, False))
        for stretch in (each for each in voiced if each.is_song_like):
            for onset, offset in _sounds_after(stretch, self._voiced_until):
                detector.append_span(self._voiced, onset, offset)
                # A sound's edges lie somewhere in its first and last blocks.
                spans.append((onset + BLOCK // 2, offset - BLOCK // 2, False))
            self._voiced_until = stretch.offset
        for onset, offset, is_bout in sorted(spans):
            if is_bout:
                self._include(min(onset, self._undecided_voice), offset).has_bout = True
                self._bout_end = max(self._bout_end, offset)
                self.sung_until = max(self.sung_until or 0, offset)
            elif onset > self._undecided_voice:  # It waits, as a recording's start cannot be moved back.
                self._to_save.append((onset, offset, is_bout))
            else:
                self._include(onset, offset)

    def _presented_in(self, start: int, stop: int) -> list[SampleSpan]:
        return [span for span in self._presentations if span[0] < stop and span[1] > start]

    @property
    def _undecided_voice(self) -> int:
        """The onset of a call that may yet prove to be the start of song, or else a sample yet to come."""
        stretch = self._voice.stretch
        return stretch.onset if stretch and not stretch.is_song_like and self._mode == "song" else sys.maxsize

    def _cut_chunk(self, is_last: bool) -> tuple[int, Audio]:
        if not self._new_audio:
            self.latest_chunk = self.latest_chunk[:0]
            return self._chunks_end, np.zeros(0, np.float32)
        audio, start = np.concatenate(self._new_audio), self._chunks_end
        length = len(audio) if is_last else len(audio) // BLOCK * BLOCK
        audio, self._new_audio = audio[:length], [] if is_last else [audio[length:].copy()]
        self._chunks_end += length
        self._chunk_due = self.end + CHUNK
        self.latest_chunk = to_pcm(audio)
        self._chunks.add(start, self.latest_chunk)
        return start, audio

    def _add_excerpt(self, stretch: Stretch) -> None:
        stretch.examined = True
        start, stop = stretch.onset - 8 * FRAME, stretch.offset + 8 * FRAME
        inside = (each for each in self._syllables if start <= each.onset_sample < stop)
        unmasked = [each for each in inside if each.confidence != MASKED_CONFIDENCE]
        pcm = self._chunks.read(start, stop)
        self.excerpts.append(Excerpt(len(stretch.sounds), pcm, unmasked, stretch.onset))

    def _include(self, onset: int, offset: int) -> OpenRecording:
        """Puts this song in the open recording, or in a new one."""
        pause = onset - self._song_end
        is_long = self._song_end - self._start >= LONG_RECORDING
        is_apart = is_bout_gap(self._song_end, onset) if is_long else pause >= 2 * MARGIN
        if is_apart and self._mode != "continuous":
            self._finish(self._song_end + min(pause // 2, MARGIN))
        self._song_end = max(self._song_end, offset)
        return self._recording or self._open(onset - MARGIN, onset)

    def _open(self, start: int, onset: int) -> OpenRecording:
        self._start = self._saved_until = max(start, self._saved_until, self._chunks.start(self._chunks_end))
        recording = self._recording = self._open_recording(self._start, max(onset, self._start))
        recording.save, recording.extra_channels = self._mode, self._extra.at(self._start)
        return recording

    def _split(self) -> None:
        """Ends the open recording where it stands. The next goes on from the same sample."""
        self._finish(self._saved_until)
        self._open(self._saved_until, self._saved_until).has_bout = self._bout_end > self._saved_until

    def _save_silence(self, until: int) -> None:
        """Continues a continuous recording past its last sound."""
        self._save_until(until)
        length, is_silent = self._saved_until - self._start, until >= self._song_end + CONTINUOUS_MARGIN
        if self._recording and length >= (CONTINUOUS_RECORDING if is_silent else LONGEST_RECORDING):
            self._split()

    def _save_until(self, sample: int) -> None:
        sample = min(sample, self._chunks_end)
        # A file has the same channels throughout.
        while self._recording and (change := self._extra.next_change(self._start)) < sample:
            self._save_until(change)
            self._split()
        recording, start = self._recording, self._start
        # The masks go first, so that no audio is on the disk without them.
        if recording and (self._masks or self._presentations):
            presented = [SavedMask(*span, span[0], is_presentation=True) for span in self._presentations]
            recording.masks = masks_within(sorted(self._masks + presented), start)
        if recording and sample > self._saved_until:
            pcm = self._chunks.read(self._saved_until, sample)
            recording.add(self._extra.beside(pcm, self._saved_until))
            self._saved_until += len(pcm)

    def _finish(self, sample: int) -> None:
        """Ends the open recording, if there is one."""
        if not self._recording:
            return
        self._save_until(sample)
        stop, labels = self._saved_until, None
        if self._recording.has_bout and self.trust_labels:
            presented = [Syllable(*span, UNKNOWN, MASKED_CONFIDENCE) for span in self._presentations]
            syllables = sorted(self._syllables + presented)
            sounds = self._loud + _soft_song(self._voiced, syllables, self._loud)
            labels = label_rows(syllables, sounds, self._start, stop)
        self._recording.finish(labels)
        self._recording = None
        self._syllables, self._masks = _after(self._syllables, stop), _after(self._masks, stop)
        self._loud, self._voiced = _after(self._loud, stop), _after(self._voiced, stop)
        self._presentations = _after(self._presentations, stop)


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
    dense = (run for run in runs if sum(off - on for on, off in run) >= MIN_SONG_LIKE_SAMPLES)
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
