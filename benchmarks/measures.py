"""The acoustic measures beside those of vocalpy, Praat and Sound Analysis Tools, and what they cost."""

import json
import os
import shutil
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import live
import numpy as np
import soundfile
from accuracy import LARGE_BIRDS, default_model, default_training
from common import ACOUSTIC_PYTHON, BIRDS, ROOT, SONG, SONGBOX, load, run

from songbox.acoustics.spectral import PUBLISHED_RATE, SpectralFeatures
from songbox.offline.api import measure
from songbox.offline.masked import to_syllable
from songbox.offline.measure import LabelledAudio, SeriesSource, find_sounds, measure_recordings, measure_song
from songbox.recordings.audio import duration_s, read_audio
from songbox.recordings.folders import find_audio
from songbox.song import SAMPLE_RATE

NO_PEERS = {"skipped": "run `make acoustic-peers` first"}
COMPARED_S = 40
SAT_HOP, SAT_PIECE_FRAMES, SAT_SILENT_DB = 40, 55, 20
SAT_COLUMNS = ("amplitude", "mean_frequency", "entropy", "goodness", "FM")
EDGE_S = 0.015
DAEMON_FIGURES = ("syllables", "cpu_cores", "latency_median_ms", "latency_p99_ms", "memory_mb", "gaps")
WITHOUT_MEASURES = """
import sys

if "run" in sys.orig_argv:
    from songbox.live.box_measures import BoxMeasures
    from songbox.store.database import measures

    BoxMeasures.on_syllable = BoxMeasures.advance = lambda *_: None
    measures.join_measures = lambda *_: []
"""


def peer(mode, paths):
    driver = ROOT / "benchmarks/peers/run_acoustic.py"
    return run(ACOUSTIC_PYTHON, driver, mode, *paths, one_core=True)


def compare(ours, theirs):
    """The correlation, and the mean and standard deviation of the difference."""
    difference = np.array(ours) - theirs
    figures = np.corrcoef(ours, theirs)[0, 1], difference.mean(), difference.std()
    return dict(zip(("r", "difference", "sd"), np.round(figures, 3).tolist(), strict=True))


def agreement(work):
    """The syllables in the first 40 s of each bird's test split, and 50 ms pieces of the reference song."""
    figures = {f"Sound Analysis Tools, {name}": each for name, each in beside_sat().items()}
    if not ACOUSTIC_PYTHON.exists():
        return figures | NO_PEERS
    paths = {bird: find_audio([SONG / bird / "test"]) for bird in BIRDS}
    for own in paths.values():
        del own[1 + np.searchsorted(np.cumsum(list(map(duration_s, own))), COMPARED_S) :]
    ours = [row for own in paths.values() for each in measure_recordings(own) for row in each.measures]
    theirs = json.loads(peer("values", [path for own in paths.values() for path in own]).stdout)
    for name in (*SpectralFeatures._fields, "frequency_modulation_deg, from 0 Hz"):
        own = [getattr(row, name.partition(",")[0]) for row in ours]
        figures[f"vocalpy, {name}"] = compare(own, [row[name] for row in theirs])
    pitches = np.array(
        [(a.pitch_hz, b["Praat's pitch"], b["vocalpy's pitch"]) for a, b in zip(ours, theirs, strict=True)],
        float,
    )
    pitches = pitches[~np.isnan(pitches).any(axis=1)]
    apart = np.abs(pitches / np.roll(pitches, 1, axis=1) - 1)
    pairs = "songbox and vocalpy", "songbox and Praat", "Praat and vocalpy"
    for pair, own in zip(pairs, apart.T, strict=True):
        figures[f"pitch, {pair}"] = {
            "within 5%": round((own < 0.05).mean(), 3),
            "median": round(np.median(own), 4),
        }
    peers_agree = apart[:, 2] < 0.05
    figures["pitch, songbox and Praat where the peers agree"] = {
        "syllables": int(peers_agree.sum()),
        "within 5%": round((apart[peers_agree, 1] < 0.05).mean(), 3),
        "median": round(np.median(apart[peers_agree, 1]), 4),
    }
    return figures | {"syllables": len(ours), "syllables with a pitch in all three": len(pitches)}


def beside_sat():
    folder = SONG.parent / "references/sat"
    table = np.genfromtxt(folder / "simple.features.csv", delimiter=",", names=True)
    table["FM"] = np.degrees(table["FM"])
    spans, theirs = [], []
    for first in range(0, len(table) - SAT_PIECE_FRAMES, SAT_PIECE_FRAMES):
        if (piece := table[first : first + SAT_PIECE_FRAMES])["amplitude"].min() > SAT_SILENT_DB:
            onset_s, offset_s = (
                max(at - 0.5, 0) * SAT_HOP / PUBLISHED_RATE for at in (first, first + len(piece))
            )
            spans.append((onset_s, offset_s, "?"))
            theirs.append([piece[name].mean() for name in SAT_COLUMNS])
    ours = measure(folder / "simple.flac", spans)
    pairs = zip(SpectralFeatures._fields, np.transpose(theirs), strict=True)
    return {name: compare(ours[name], column) for name, column in pairs} | {"pieces": len(spans)}


def speed(work):
    """CPU seconds for each test split. Without the model, songbox also learns the harmonic series."""
    if not ACOUSTIC_PYTHON.exists():
        return NO_PEERS
    birds = "gy6or6", "zebra-G402"
    return {bird: speed_on(SONG / bird / "test", default_model(work, bird)) for bird in birds}


def speed_on(folder, model):
    paths = find_audio([folder])
    songs = [
        LabelledAudio(partial(list, [audio]), list(map(to_syllable, segments)))
        for audio, segments in load(folder)
    ]

    def in_memory():
        source = SeriesSource(None)
        for song in songs:
            source.learn_from(song)
        series = source.series()
        return [measure_song(song, series) for song in songs]

    ours = {"memory": cpu_s(in_memory), "files": cpu_s(lambda: list(measure_recordings(paths)))}
    ours["files, with the model"] = cpu_s(lambda: list(measure_recordings(paths, model)))
    with tempfile.TemporaryDirectory() as out:
        ours["program"] = run(*SONGBOX, "measure", *paths, "--out", f"{out}/a.csv", one_core=True).cpu_s
        copies = [
            shutil.copytree(folder, f"{out}/{number}", copy_function=shutil.copyfile) for number in range(10)
        ]
        command = "measure", *copies, "--out", f"{out}/b.csv"
        ours["program, ten times the song"] = run(*SONGBOX, *command, one_core=True).cpu_s
        wavs = [Path(copies[0], path.name).with_suffix(".wav") for path in paths]
        for wav in wavs:
            soundfile.write(wav, *soundfile.read(flac := wav.with_suffix(".flac"), dtype="int16"))
            flac.unlink()
        ours["WAV files, with the model"] = cpu_s(lambda: list(measure_recordings(wavs, model)))
    script = peer("time", paths)
    theirs = json.loads(script.stdout) | {"program": script.cpu_s}
    theirs["files, with the model"] = theirs["files"]
    theirs["WAV files, with the model"] = theirs["memory"]
    theirs["program, ten times the song"] = script.cpu_s + 9 * theirs["files"]
    return {"syllables": sum(len(song.syllables) for song in songs)} | {
        name: {
            "songbox_s": round(own, 3),
            "vocalpy_s": round(theirs[name], 2),
            "ratio": round(theirs[name] / own, 1),
        }
        for name, own in ours.items()
    }


def cpu_s(work):
    """The median of five runs, after one that loads the code."""
    times_s = timeit.repeat(work, timer=time.process_time, repeat=6, number=1)
    return float(np.median(times_s[1:]))


def daemon(work):
    """128 singing boxes with the measures and without them, twice each in turn."""
    birds = [(default_training(work, bird).path, SONG / bird / "test") for bird in LARGE_BIRDS]
    figures = {"with": [], "without": []}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sitecustomize.py").write_text(WITHOUT_MEASURES)
        paths = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        for name in 2 * list(figures):
            env = os.environ | {"PYTHONPATH": paths} if name == "without" else None
            found = live.measure(birds, 128, seconds=12, env=env, provider="cpu")
            figures[name].append({key: found[key] for key in DAEMON_FIGURES})
    cores = [sum(each["cpu_cores"] for each in runs) for runs in figures.values()]
    return figures | {"added_cpu": round(cores[0] / cores[1] - 1, 3)}


def sounds(work):
    """Without a model: the share of labelled syllables that are found with both edges within 15 ms."""
    folders = [SONG / bird / "test" for bird in BIRDS] + sorted((SONG.parent / "sound/boundaries").iterdir())
    figures = {}
    for folder in filter(Path.is_dir, folders):
        found = labelled = extra = 0
        for audio, segments in load(folder):
            truth = np.array([segment[:2] for segment in segments]).reshape(-1, 2)
            spans = np.array([sound[:2] for sound in find_sounds([audio])]).reshape(-1, 2) / SAMPLE_RATE
            is_same = np.abs(truth[:, None] - spans).max(axis=2) < EDGE_S
            found, labelled = found + is_same.any(axis=1).sum(), labelled + len(truth)
            extra += len(spans) - is_same.any(axis=0).sum()
        name = folder.parent.name if folder.name == "test" else folder.name
        figures[name] = {
            "syllables": labelled,
            "found": round(found / labelled, 3),
            "other_sounds": int(extra),
        }
    noise = find_audio([SONG.parent / "sound/noise"])
    count = sum(len(list(find_sounds([read_audio(path)]))) for path in noise)
    figures["cage noise and calls"] = {"sounds": count, "seconds": round(sum(map(duration_s, noise)))}
    return figures
