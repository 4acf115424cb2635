"""Holds a box's last seconds of audio, and hands the song in them to the archive."""

import bisect
import sys
from collections import deque
from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from songbox.grammar.bouts import SILENCE_SAMPLES
from songbox.recordings.masks import LONGEST_HOLE, Span
from songbox.song import SAMPLE_RATE, UNKNOWN, Audio, Syllable
from songbox.store.song.detector import (
    BLOCK,
    FRAME,
    MIN_SOUND_SAMPLES,
    LoudnessDetector,
    Stretch,
    VoiceDetector,
)
from songbox.store.song.unfinished import Pcm
from songbox.store.song.writer import OpenRecording

CHUNK = 64 * FRAME
MARGIN = 2 * SAMPLE_RATE + 4 * FRAME  # two seconds, also where the model puts an edge a little further out
LONG_TAKE = 60 * SAMPLE_RATE  # ends at the next pause
LONGEST_TAKE = 300 * SAMPLE_RATE  # ends between two syllables
LONGEST_WAIT = 10 * SAMPLE_RATE  # for the model to decide
LONGEST_ECHO = 8 * FRAME
EXCERPT = 4 * SAMPLE_RATE
FULL_SCALE = 32768
MASKED = 0.0  # the confidence of a syllable under a playback


class Excerpt(NamedTuple):
    """The start of a song-like stretch, and what the model made of it."""

    sounds: int
    pcm: Pcm
    syllables: list[Syllable]
    onset_sample: int = 0
    """Where the stretch starts in the box's stream."""


class SongRecorder:
    """Samples count from the start of the box's stream.

    A take holds song with a margin on each side. Bouts whose margins meet share a take, so that no song is
    saved twice. `open_take` is given the samples at which the take and its song start.
    """

    def __init__(self, open_recording: Callable[[int, int], OpenRecording], stagger: int) -> None:
        self.end = 0
        self.detector, self._voice = LoudnessDetector(), VoiceDetector()
        self.excerpts: list[Excerpt] = []  # for the box to collect
        self.trust_labels = True
        self._open_recording = open_recording
        self._fresh: list[Audio] = []
        self._cut_end = 0
        # Boxes differ in their first chunk, so that their work falls in different ticks.
        self._chunk_due = self._first_chunk = CHUNK + stagger * FRAME % CHUNK
        self._chunks: deque[tuple[int, Pcm]] = deque()
        self._syllables: list[Syllable] = []
        self._sounds: list[tuple[int, int]] = []
        self._voiced: list[Span] = []
        self._masks: list[Span] = []
        self._was_masked = False
        self._spans: list[tuple[int, int, bool]] = []  # still to be kept, and whether each is a bout
        self._take: OpenRecording | None = None
        self._take_start = self._saved_until = self._song_end = self._voiced_until = 0

    def add(self, audio: Audio) -> bool:
        """Returns whether it is time to `wind`."""
        self._fresh.append(audio)
        self.end += len(audio)
        return self.end >= self._chunk_due

    def label(self, syllable: Syllable, is_masked: bool = False) -> None:
        """What a playback masked is saved as `?`, target and all, so that no model learns it."""
        self._syllables.append(syllable._replace(label=UNKNOWN, confidence=MASKED) if is_masked else syllable)
        if is_masked:
            onset, offset = syllable[:2]
            if self._was_masked and self._masks and onset - self._masks[-1][1] < LONGEST_HOLE:
                onset = self._masks.pop()[0]
            self._masks.append((onset, offset))
        self._was_masked = is_masked

    def keep_bout(self, onset: int, offset: int) -> None:
        """The model hears a bout here. This may be said again as the bout grows."""
        self._spans.append((onset, offset, True))

    def advance(self, undecided: int) -> None:
        """Deal with the new audio. The model may yet find a bout that starts at `undecided` or later."""
        self._find_song(is_last=False)
        undecided = max(undecided, self.end - LONGEST_WAIT)
        if stretch := self.detector.stretch:
            undecided = min(undecided, self._cut_end if stretch.examined else stretch.onset)
        undecided = min(undecided, self._cut_end)
        self._save_until(min(self._song_end, undecided))
        undecided = min(undecided, self._undecided_voice)
        if self._take:
            if undecided >= self._song_end + 2 * MARGIN:
                self._close_take(self._song_end + MARGIN)
            elif self._saved_until - self._take_start >= LONGEST_TAKE:
                self._close_take(self._saved_until)
                self._keep(self._saved_until, self._song_end)

        needed = self._saved_until if self._take else undecided - MARGIN
        while self._chunks and self._chunks[0][0] + len(self._chunks[0][1]) <= min(needed, undecided):
            self._chunks.popleft()
        if not self._take:
            self._syllables = [each for each in self._syllables if each.offset_sample > needed]
            self._masks = [mask for mask in self._masks if mask[1] > needed]

    def restart(self, sample: int) -> None:
        """The audio breaks off, and goes on at this sample. No take spans a break."""
        self._find_song(is_last=True)
        if self._take:
            self._close_take(min(self._song_end + MARGIN, self.end))
        self._chunks.clear()
        self._syllables, self._sounds, self._voiced, self._masks = [], [], [], []
        self.end = self._cut_end = self._saved_until = self._song_end = self._voiced_until = sample
        self._chunk_due = sample + self._first_chunk

    def _find_song(self, is_last: bool) -> None:
        chunk = self._cut_chunk(is_last)
        ended = self.detector.hear(*chunk) + (self.detector.end() if is_last else [])
        growing = [self.detector.stretch] if self.detector.stretch else []
        song = [stretch for stretch in ended + growing if stretch.is_song_like]
        for stretch in song:
            if not stretch.examined and (stretch not in growing or self._cut_end - stretch.onset >= EXCERPT):
                self._examine(stretch)
            known = self._sounds[-1][1] if self._sounds else -1
            self._sounds += [(max(on, known), off) for on, off in stretch.sounds if off > known]
        spans = self._spans + [(each.onset, each.offset, False) for each in song]
        # A sound's edges lie somewhere in its first and last blocks.
        spans += [(on + BLOCK // 2, off - BLOCK // 2, False) for on, off in self._find_voice(*chunk, is_last)]
        self._spans = []
        for onset, offset, is_bout in sorted(spans):
            # A take cannot be made to start earlier afterwards, so what follows an undecided call must wait.
            if is_bout:
                self._keep(min(onset, self._undecided_voice), offset).has_bout = True
            elif onset > self._undecided_voice:
                self._spans.append((onset, offset, is_bout))
            else:
                self._keep(onset, offset)

    def _find_voice(self, start: int, audio: Audio, is_last: bool) -> list[Span]:
        """The sounds of song-like stretches that are new with this chunk."""
        voice, sounds = self._voice, []
        stretches = voice.hear(start, audio) + (voice.end() if is_last else [])
        stretches += [voice.stretch] if voice.stretch else []
        for stretch in (each for each in stretches if each.is_song_like):
            known = self._voiced_until
            first = bisect.bisect(stretch.sounds, known, key=lambda sound: sound[1])
            sounds += [(max(onset, known), offset) for onset, offset in stretch.sounds[first:]]
            self._voiced_until = stretch.offset
        for onset, offset in sounds:
            goes_on = self._voiced and self._voiced[-1][1] == onset
            self._voiced.append((self._voiced.pop()[0] if goes_on else onset, offset))
        return sounds

    @property
    def _undecided_voice(self) -> int:
        """The onset of a call that may yet prove to be the start of song, or else a sample yet to come."""
        stretch = self._voice.stretch
        return stretch.onset if stretch and not stretch.is_song_like else sys.maxsize

    def _cut_chunk(self, is_last: bool) -> tuple[int, Audio]:
        if not self._fresh:
            return self._cut_end, np.zeros(0, np.float32)
        audio, start = np.concatenate(self._fresh), self._cut_end
        length = len(audio) if is_last else len(audio) // BLOCK * BLOCK
        audio, self._fresh = audio[:length], [] if is_last else [audio[length:].copy()]
        self._cut_end += length
        self._chunk_due = self.end + CHUNK
        pcm = np.rint(audio * FULL_SCALE).clip(-FULL_SCALE, FULL_SCALE - 1).astype("<i2")
        self._chunks.append((start, pcm))
        return start, audio

    def _examine(self, stretch: Stretch) -> None:
        stretch.examined = True
        start, stop = stretch.onset - 8 * FRAME, stretch.offset + 8 * FRAME
        inside = [
            each
            for each in self._syllables
            if start <= each.onset_sample < stop and each.confidence != MASKED
        ]
        self.excerpts.append(Excerpt(len(stretch.sounds), self._read(start, stop), inside, stretch.onset))

    def _keep(self, onset: int, offset: int) -> OpenRecording:
        pause = onset - self._song_end
        is_long = self._song_end - self._take_start >= LONG_TAKE
        if self._take and pause >= (SILENCE_SAMPLES if is_long else 2 * MARGIN):
            self._close_take(self._song_end + min(pause // 2, MARGIN))
        if not self._take:
            oldest = self._chunks[0][0] if self._chunks else self._cut_end
            self._take_start = self._saved_until = max(onset - MARGIN, self._saved_until, oldest)
            self._take = self._open_recording(self._take_start, max(onset, self._take_start))
        self._song_end = max(self._song_end, offset)
        return self._take

    def _save_until(self, sample: int) -> None:
        if self._take and self._masks:  # first, so that no audio is on the disk without its masks
            start = self._take_start
            self._take.masks = [(max(on - start, 0), off - start) for on, off in self._masks if off > start]
        if self._take and sample > self._saved_until:
            pcm = self._read(self._saved_until, sample)
            self._take.add(pcm)
            self._saved_until += len(pcm)

    def _close_take(self, sample: int) -> None:
        self._save_until(sample)
        start, stop = self._take_start, self._saved_until
        if self._take:
            labels = None
            if self._take.has_bout and self.trust_labels:
                sounds = self._sounds + soft_song(self._voiced, self._syllables, self._sounds)
                labels = label_rows(self._syllables, sounds, start, stop)
            self._take.finish(labels)
        self._take = None
        self._syllables = [each for each in self._syllables if each.offset_sample > stop]
        self._sounds = [sound for sound in self._sounds if sound[1] > stop]
        self._voiced = [sound for sound in self._voiced if sound[1] > stop]
        self._masks = [mask for mask in self._masks if mask[1] > stop]

    def _read(self, start: int, stop: int) -> Pcm:
        parts = [pcm[max(start - first, 0) : max(stop - first, 0)] for first, pcm in self._chunks]
        return np.concatenate([np.zeros(0, "<i2"), *parts])


def soft_song(voiced: list[Span], syllables: list[Syllable], loud: list[Span]) -> list[Span]:
    """The voiced sounds that lie clear of all syllables and loud sounds, where they are as dense as song."""
    known = sorted([*loud, *(syllable[:2] for syllable in syllables)])
    ends = list(accumulate((offset for _, offset in known), max))
    runs: list[list[Span]] = []
    for onset, offset in voiced:
        before = bisect.bisect(known, (offset + BLOCK, 0))
        if not before or ends[before - 1] + BLOCK <= onset:
            if not runs or onset - runs[-1][-1][1] >= SILENCE_SAMPLES:
                runs.append([])
            runs[-1].append((onset, offset))
    return [sound for run in runs if sum(off - on for on, off in run) >= MIN_SOUND_SAMPLES for sound in run]


def label_rows(
    syllables: list[Syllable], sounds: list[tuple[int, int]], start: int, stop: int
) -> list[Syllable]:
    """A take's labels. Sound that the model passed over is `?`, or training would take it for silence."""
    rows = list(syllables)
    onsets = [syllable.onset_sample for syllable in syllables]
    for onset, offset in sounds:
        near = syllables[max(bisect.bisect(onsets, onset) - 1, 0) : bisect.bisect(onsets, offset)]
        touching = [each for each in near if each.offset_sample > onset and each.onset_sample < offset]
        edges = [onset, *(edge for each in touching for edge in each[:2]), offset]
        named = {edge for each in touching if each.label != UNKNOWN for edge in each[:2]}
        for first, last in zip(edges[::2], edges[1::2], strict=True):
            # Beside a named syllable, a short remainder is its echo or the gap before the next.
            if last - first >= (1 if named.isdisjoint((first, last)) else LONGEST_ECHO):
                rows.append(Syllable(first, last, UNKNOWN, 0.0))
    return [
        Syllable(max(onset, start) - start, min(offset, stop) - start, label, confidence)
        if start <= onset and offset <= stop
        else Syllable(max(onset, start) - start, min(offset, stop) - start, UNKNOWN, 0.0)
        for onset, offset, label, confidence in sorted(rows)
        if onset < stop and offset > start
    ]
