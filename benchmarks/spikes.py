"""`songbox spikes` on simulated neurons: its CPU time, and how often each test calls a unit significant.

python benchmarks/spikes.py WORK_DIR [speed|rates]
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import ROOT, SONG, SONGBOX, run

sys.path.append(str(ROOT / "tests" / "helpers"))
import neurons

from songbox.grammar.bouts import split_songs
from songbox.offline.stimuli import write_stimuli
from songbox.recordings.folders import find_labelled
from songbox.recordings.segments import read_segments
from songbox.song import STIMULUS_KINDS

BIRD = "gy6or6"
UNITS, RATE_UNITS = 300, 1000
TYPES = {
    "Poisson": neurons.poisson(),
    "Poisson at 0.2 Hz": neurons.poisson(0.2),
    "bursty": neurons.bursty(),
    "drifting": neurons.drifting(),
    "evenly driven": neurons.driven(dict.fromkeys(STIMULUS_KINDS, 20)),
    "history, 3 Hz": neurons.history({"e": 3}),
}


def experiments(folder, songs):
    """The thesis's protocol with a real song, and real bouts at random times, with their arguments."""
    recordings = [
        each
        for split in ("train-2min", "train-6more", "test")
        for each in find_labelled([SONG / BIRD / split])
    ]
    files = write_stimuli(recordings[0].audio, folder / "stimuli", 1, None, True)
    played, played_s = neurons.present(dict(zip(STIMULUS_KINDS, files, strict=True)))
    bouts = [song for each in recordings for song in split_songs(read_segments(each))]
    sung, sung_s, random = [], 10.0, np.random.default_rng(0)
    for number in range(songs):
        song = bouts[number % len(bouts)]
        onsets_s, offsets_s = np.array([song.onsets_s, song.offsets_s]) - song.onsets_s[0]
        sung.append(("forward", sung_s, list(zip(onsets_s, offsets_s, song.labels, strict=True))))
        sung_s += offsets_s[-1] + random.uniform(2, 6)
    heard_table = neurons.write_presentations(folder / "presentations.csv", played)
    return {
        "played": (played, played_s, [heard_table, "--stimuli", folder / "stimuli"]),
        "sung": (sung, sung_s + 10, [neurons.write_syllables(folder / "syllables.csv", sung)]),
    }


def write_phy(folder, spikes):
    folder.mkdir(exist_ok=True)
    samples = np.rint(np.concatenate(list(spikes.values())) * 30_000).astype(np.int64)
    clusters = np.repeat(np.arange(len(spikes), dtype=np.int32), [len(own) for own in spikes.values()])
    order = np.argsort(samples)
    np.save(folder / "spike_times.npy", samples[order])
    np.save(folder / "spike_clusters.npy", clusters[order])
    (folder / "params.py").write_text("sample_rate = 30000.\n")
    return folder


def speed(work):
    """The units hold ten million spikes together."""
    with TemporaryDirectory(dir=work) as name:
        folder = Path(name)
        for what, (sounds, seconds, arguments) in experiments(folder, 100).items():
            spikes = neurons.simulate(
                dict.fromkeys(range(UNITS), neurons.poisson(1e7 / UNITS / seconds)), sounds, seconds
            )
            few = neurons.write_spikes(folder / "few.csv", {0: spikes[0]})
            run(*SONGBOX, "spikes", *arguments, few)  # This compiles.
            sources = {
                "1 unit": few,
                "300 units, table": neurons.write_spikes(folder / "spikes.csv", spikes),
                "300 units, Phy": write_phy(folder / "phy", spikes),
            }
            for source, path in sources.items():
                cost = run(*SONGBOX, "spikes", *arguments, path, "--json", "--out", folder / "report.html")
                yield (
                    f"{what}, {source}",
                    {
                        "cpu_s": round(cost.cpu_s, 1),
                        "report_mb": round((folder / "report.html").stat().st_size / 1e6, 1),
                        "syllables": sum(len(segments) for _, _, segments in sounds),
                        "first_song_s": round(sounds[0][2][-1][1], 1),
                    },
                )


def rates(work):
    """The percentage of units with p under 0.05, by the type of unit and the test."""
    with TemporaryDirectory(dir=work) as name:
        folder = Path(name)
        for what, (sounds, seconds, arguments) in experiments(folder, 30).items():
            if (
                what == "played"
            ):  # The other two stimuli have no part in these tests, so they are not analysed.
                outcomes = {"forward": "played", "both-reversed": "played"}
                rows = [(kind, onset_s, outcomes.get(kind, "other")) for kind, onset_s, _ in sounds]
                neurons.write_table(arguments[0], ["stimulus", "onset_s", "outcome"], rows)
            for seed, (kind, neuron) in enumerate(TYPES.items()):
                spikes = neurons.simulate(dict.fromkeys(range(RATE_UNITS), neuron), sounds, seconds, seed)
                printed = run(*SONGBOX, "spikes", *arguments, write_phy(folder / "phy", spikes), "--json")
                verdicts = [significant(unit) for unit in json.loads(printed.stdout)["units"].values()]
                shares = {test: 100 * np.mean([own[test] for own in verdicts]) for test in verdicts[0]}
                yield f"{what}, {kind}", {test: round(share, 1) for test, share in shares.items()}


def significant(unit):
    def below(result, name="p"):
        return bool(result) and result[name] is not None and result[name] < 0.05

    own = unit["stimuli"]["forward"] if "stimuli" in unit else unit
    tests = {"history": below(own["history"]), "shuffle alone": below(own["history"], "p_shuffle")}
    if "stimuli" not in unit:
        return tests
    return {"response": below(own), "selective": unit["selective"], "timing": below(own["timing"])} | tests


if __name__ == "__main__":
    for part in sys.argv[2:] or ("speed", "rates"):
        for key, row in {"speed": speed, "rates": rates}[part](Path(sys.argv[1])):
            print(f"{key}: {json.dumps(row)}", flush=True)
