"""The four playback stimuli of Koumura's thesis, from a labelled song."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile

from songbox.errors import SongboxError
from songbox.grammar.bouts import split_songs
from songbox.recordings.audio import duration_s, read_stretch
from songbox.recordings.folders import find_labelled
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.segments import read_segments, write_segments
from songbox.song import SAMPLE_RATE, STIMULUS_KINDS, UNKNOWN, Audio, Segment
from songbox.support.atomic import atomic_write

FADE_S = 0.003
MAX_SECONDS = 600


def make_stimulus(
    audio: Audio, segments: Sequence[Segment], reverse_syllables: bool, reverse_order: bool
) -> tuple[Audio, list[Segment]]:
    """The gaps are silent. In reversed order, each gap stays between the same two syllables."""
    stimulus, placed = np.zeros_like(audio), []
    for onset_s, offset_s, label in segments:
        onset = round(onset_s * SAMPLE_RATE)
        if len(sound := audio[onset : round(offset_s * SAMPLE_RATE)]):
            ramp = np.arange(len(sound)) / (FADE_S * SAMPLE_RATE)
            sound = sound * np.minimum(np.minimum(ramp, ramp[::-1]), 1)
            onset = len(audio) - onset - len(sound) if reverse_order else onset
            stimulus[onset : onset + len(sound)] = sound[::-1] if reverse_syllables else sound
            placed.append(Segment(onset / SAMPLE_RATE, (onset + len(sound)) / SAMPLE_RATE, label))
    return stimulus, sorted(placed)


def write_stimuli(
    path: Path, out: Path, song: int | None, channel: int | None, overwrite: bool
) -> list[Path]:
    """Write each stimulus as a WAV file with its labels. `song` chooses one bout of the recording, from 1."""
    recording, *others = find_labelled([path], channel)
    if others:
        raise SongboxError(f"{path}: holds {len(others) + 1} labelled recordings; give one of them")
    audio, segments = _read(recording, song)
    audio = audio / max(1, np.abs(audio).max())  # A file of floats can exceed full scale.

    stem = recording.audio.stem + (f"_song{song}" if song else "")
    files = {
        kind: LabelledRecording(out / f"{stem}_{kind}.wav", out / f"{stem}_{kind}.csv")
        for kind in STIMULUS_KINDS
    }
    for target in (each for pair in files.values() for each in (pair.audio, pair.labels)):
        if os.path.lexists(target) and not overwrite:
            raise SongboxError(f"{target}: already exists; choose another --out, or give --overwrite")
    if out.exists() and not out.is_dir():
        raise SongboxError(f"{out}: is a file; give --out a folder")
    out.mkdir(parents=True, exist_ok=True)
    for kind, reversals in STIMULUS_KINDS.items():
        stimulus, placed = make_stimulus(audio, segments, *reversals)
        with atomic_write(files[kind].audio) as partial, partial.open("wb") as file:
            soundfile.write(file, stimulus, SAMPLE_RATE, "PCM_16", format="WAV")
        write_segments(files[kind], placed, replace_all=True)
    return [pair.audio for pair in files.values()]


def _read(recording: LabelledRecording, song: int | None) -> tuple[Audio, list[Segment]]:
    segments, start_s, end_s = read_segments(recording), 0.0, duration_s(recording.audio)
    if not (known := [index for index, segment in enumerate(segments) if segment.label != UNKNOWN]):
        raise SongboxError(f"{recording.labels}: has no labelled syllable; label the song first")
    segments = segments[known[0] : known[-1] + 1]
    if song:
        if song > len(songs := split_songs(segments)):
            raise SongboxError(f"{recording.labels}: has {len(songs)} song(s), so there is no --song {song}")
        start_s, end_s = songs[song - 1].onsets_s[0], songs[song - 1].offsets_s[-1]
    if end_s - start_s > MAX_SECONDS:
        raise SongboxError(f"{recording.audio}: is over {MAX_SECONDS} s long; choose one bout with --song")
    shifted = [Segment(a - start_s, b - start_s, label) for a, b, label in segments if start_s <= a < end_s]
    return read_stretch(recording.audio, start_s, end_s, recording.channel), shifted
