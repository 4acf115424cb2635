"""Runs the benchmarks, and prints songbox beside its peers. Nothing else should run meanwhile.

python benchmarks/run.py WORK_DIR [SECTION...]

Trained models and every section's figures stay in WORK_DIR, so a section can be run again by itself.
"""

import json
import sys
from pathlib import Path

import accuracy
import commands
import discovery
import early
import gpu
import grammar
import identity
import learning
import live
import loop
import measure_changes
import measures
import pitch
import playlists
import released
import report
import rooms
import saving
import shifted
import speed
import spikes
import splices
import summary
import sync
import thresholds
import trills
import unlabelled
import upkeep
import usb_card
from accuracy import LARGE_BIRDS, default_model, default_training
from common import BIRDS, SONG, load, training_folder


def in_new_orders(work):
    return {
        f"{bird}, {name}": figures
        for bird in LARGE_BIRDS
        for name, figures in splices.new_orders(default_model(work, bird), load(SONG / bird / "test")).items()
    }


def bird_identity(work):
    return identity.compare(
        {bird: default_model(work, bird) for bird in BIRDS},
        {bird: load(training_folder(bird)) for bird in BIRDS},
        {bird: load(SONG / bird / "test") for bird in BIRDS},
    )


def daemon(work):
    birds = [(default_training(work, bird).path, SONG / bird / "test") for bird in LARGE_BIRDS]
    return {
        "8 silent": live.measure(birds, 8, silent=True, card=True, provider="cpu"),
        "8 singing": live.measure(birds, 8, card=True, provider="cpu"),
        "32 singing": live.measure(birds, 32, card=True, provider="cpu"),
        "32 singing, from files": live.measure(birds, 32, provider="cpu"),
        "32 singing, from files, ten pages open": live.measure(birds, 32, pages=10, provider="cpu"),
        "128 singing": live.measure(birds, 128, provider="cpu"),
        "128 singing, on cards": live.measure(birds, 128, card=True, provider="cpu"),
    }


SECTIONS = {
    "accuracy": accuracy.accuracy,
    "thesis": accuracy.thesis,
    "peers": accuracy.peers,
    "unknown": accuracy.unknown,
    "calibration": accuracy.calibration,
    "decoder": accuracy.decoder,
    "trills": trills.trills,
    "rooms": rooms.in_other_rooms,
    "sounds": rooms.without_song,
    "saving": saving.measure,
    "splices": in_new_orders,
    "identity": bird_identity,
    "speed": speed.speed,
    "released": released.compare,
    "commands": lambda work: commands.measure(default_training(work, commands.BIRD).path),
    "canary": speed.canary,
    "discovery": discovery.discovery,
    "discovered_models": discovery.after_training,
    "unlabelled": unlabelled.unlabelled,
    "unlabelled_mixed": unlabelled.mixed,
    "upkeep": upkeep.upkeep,
    "early": early.measure,
    "targets": early.targets,
    "pitch": pitch.measure,
    "daemon": daemon,
    "measures": measures.agreement,
    "measures_speed": measures.speed,
    "measures_daemon": measures.daemon,
    "measures_sounds": measures.sounds,
    "measure_changes": lambda work: measure_changes.measure(),
    "shifted": shifted.shifted,
    "learning": learning.learning,
    "loop": loop.loop,
    "thresholds": thresholds.measure,
    "usb_card": usb_card.usb_card,
    "playlists": playlists.playlists,
    "grammar": lambda work: grammar.measure(),
    "sync": sync.measure,
    "spikes": lambda work: dict(spikes.speed(work)),
    "spike_tests": lambda work: dict(spikes.rates(work)),
    "report": lambda work: report.measure(),
    "gpu": gpu.measure,
}


def main(work, *names):
    if not SONG.is_dir():
        sys.exit(f"no real song in {SONG.parent}; set SONGBOX_DATA to the folder that holds song/")
    if unknown := set(names) - set(SECTIONS):
        sys.exit(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")
    work = Path(work).resolve()
    work.mkdir(parents=True, exist_ok=True)
    for name in names or SECTIONS:
        figures = SECTIONS[name](work)
        (work / f"{name}.json").write_text(json.dumps(figures, indent=1))
        print(
            f"\n{name}",
            *(f"  {key}: {json.dumps(row)}" for key, row in figures.items()),
            sep="\n",
            flush=True,
        )
    summary.show(
        {path.stem: json.loads(path.read_text()) for path in work.glob("*.json")}, work / "benchmarks.png"
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
