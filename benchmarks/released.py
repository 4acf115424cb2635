"""Today's songbox beside the released commit, in CPU seconds: on this processor, and with AVX2 alone.

Each version trains its own model, and uses it for the rest. Today's version also runs the released model.
"""

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from queue import SimpleQueue

import day
import live
import numpy as np
import soundfile
from common import ROOT, SONG, SONGBOX, load, run, training_folder

from songbox.recordings.audio import read_audio
from songbox.song import SAMPLE_RATE

COMMIT = "5705656"
BIRD = "gy6or6"
DAY_HOURS = 12
DAEMON_S = 8
RELEASED, TODAY, OLD_MODEL = "released", "today", "today, released model"
SHORT_FILE = "label, a short file"
LIBRARIES_BEYOND_AVX2 = """
import json, llvmlite.binding, numpy, threadpoolctl, torch
blas = [each.get("architecture") for each in threadpoolctl.threadpool_info()]
found = {
    "numpy": numpy._core._multiarray_umath.__cpu_features__["AVX512F"],
    "OpenBLAS": {"SkylakeX", "Cooperlake", "SapphireRapids"} & set(blas),
    "numba": llvmlite.binding.get_host_cpu_features()["avx512f"],
    "torch": torch.backends.cpu.get_cpu_capability() != "AVX2",
    "oneDNN": torch.ops.mkldnn._is_mkldnn_bf16_supported(),
}
print(json.dumps([name for name in found if found[name]]))
"""


def compare(work):
    folder = work / "released"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    source = _unpack_released(folder)
    processors = {"": {}} | ({", AVX2": limit} if (limit := _avx2_only(folder)) else {})
    envs = {
        (version, processor): os.environ | limit | (source if version == RELEASED else {})
        for processor, limit in processors.items()
        for version in (RELEASED, TODAY)
    }
    bench = _Bench(folder, envs)
    bench.train()
    bench.label(_write_inputs(folder / "song"))
    bench.run_daemons()
    rows = bench.rows()
    shutil.rmtree(folder)
    return rows


class _Bench:
    def __init__(self, folder, envs):
        self._folder, self._envs, self._figures = folder, envs, {}
        self._processors = list(dict.fromkeys(processor for _, processor in envs))
        self._models = {version: folder / f"{version}.songbox" for version in (RELEASED, TODAY)}
        self._models[OLD_MODEL] = self._models[RELEASED]

    def train(self):
        song, folder = training_folder(BIRD), self._folder
        # A first run has numba compile its code, which it does only once in an installation.
        first_run = "discover", song, "--steps", 100, "--out", folder / "first {}"
        self._run_all({"discover": first_run}, (RELEASED, TODAY))
        commands = {
            "train": ("train", song, "--out", folder / "{}.songbox"),
            "discover": ("discover", song, "--out", folder / "discovered {}"),
        }
        self._run_all(commands, (RELEASED, TODAY))

    def label(self, inputs):
        for row, path in inputs.items():
            command = "label", "MODEL", path, "--out", self._folder / row / "{}", "--overwrite"
            # The short file comes first, and its lowest figure leaves out the compiling.
            self._run_all({row: command}, self._models, repeats=5 if row == SHORT_FILE else 1)
            for processor in self._processors:
                folders = (self._folder / row / (version + processor) for version in (RELEASED, OLD_MODEL))
                self._figures[row + processor] |= _differences(*folders)

    def run_daemons(self):
        for processor in self._processors:
            row = self._figures[f"128 singing boxes, cores{processor}"] = {}
            for version, model in self._models.items():
                birds, env = [(model, SONG / BIRD / "test")], self._env(version, processor)
                result = live.measure(birds, 128, DAEMON_S, env=env, provider="cpu")
                # A daemon that falls behind drops audio, and so seems cheap.
                row[version] = None if result["gaps"] else result["cpu_cores"]
                row[f"p99 ms, {version}"] = result["latency_p99_ms"]

    def rows(self):
        for row in self._figures.values():
            for name, version in (("times as fast", TODAY), ("with the released model", OLD_MODEL)):
                if row[RELEASED] and row.get(version):
                    row[name] = round(row[RELEASED] / row[version], 1)
        command = sys.executable, ROOT / "benchmarks/limits.py", self._models[TODAY]
        return self._figures | {
            f"limits{processor}": json.loads(run(*command, env=self._env(TODAY, processor)).stdout)
            for processor in self._processors
        }

    def _env(self, version, processor):
        return self._envs[RELEASED if version == RELEASED else TODAY, processor]

    def _run_all(self, commands, versions, repeats=1):
        """Run each command for each version and processor. Each run has a core to itself."""
        free_cores = SimpleQueue()
        for core in (cores := sorted(os.sched_getaffinity(0))[:2]):
            free_cores.put(core)

        def cpu_s(command, version, processor):
            model, name = self._models[version], version + processor
            words = [model if word == "MODEL" else str(word).replace("{}", name) for word in command]
            core, env = free_cores.get(), self._env(version, processor)
            try:
                once = partial(run, "taskset", "-c", core, *SONGBOX, *words, "--provider", "cpu", env=env)
                return round(min(once().cpu_s for _ in range(repeats)), 2)
            finally:
                free_cores.put(core)

        with ThreadPoolExecutor(len(cores)) as pool:
            jobs = {
                (row + processor, version): pool.submit(cpu_s, command, version, processor)
                for version in versions
                for row, command in commands.items()
                for processor in reversed(self._processors)
            }
        for (row, version), job in jobs.items():
            self._figures.setdefault(row, {})[version] = job.result()


def _unpack_released(folder):
    """Return the environment in which `python -m songbox` is the released commit."""
    run("git", "-C", ROOT, "archive", "--output", folder / "source.tar", COMMIT, "daemon", "training")
    run("tar", "-C", folder, "-xf", folder / "source.tar")
    run(sys.executable, "-m", "compileall", "-q", folder, ROOT / "daemon", ROOT / "training")
    env = {"PYTHONPATH": f"{folder / 'daemon'}{os.pathsep}{folder / 'training'}"}
    used = run(sys.executable, "-c", "import songbox; print(songbox.__file__)", env=os.environ | env).stdout
    if not used.startswith(str(folder)):
        raise RuntimeError(f"the released commit is hidden by {used}")
    return env


def _avx2_only(folder):
    """Return the environment that limits every library to AVX2, if this processor has more."""

    def beyond_avx2(env):
        return json.loads(run(sys.executable, "-c", LIBRARIES_BEYOND_AVX2, env=os.environ | env).stdout)

    if os.uname().machine != "x86_64" or not beyond_avx2({}):
        return None
    run("cc", "-O2", "-shared", "-fPIC", ROOT / "benchmarks/avx2_only.c", "-o", folder / "avx2_only.so")
    # glibc chooses its own functions before any library is loaded.
    glibc = "glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX512BW,-AVX512DQ,-AVX512CD"
    env = {"LD_PRELOAD": str(folder / "avx2_only.so"), "GLIBC_TUNABLES": glibc}
    if unlimited := beyond_avx2(env):
        print(f"no run with AVX2 alone, as this system cannot limit {', '.join(unlimited)}", file=sys.stderr)
        return None
    return env


def _write_inputs(folder):
    test = SONG / BIRD / "test"
    (folder / "day").mkdir(parents=True)
    song = np.resize(np.concatenate([audio for audio, _ in load(test)]), day.HOUR)
    inputs = {
        SHORT_FILE: ("short.wav", lambda: read_audio(min(test.glob("*.flac")))),
        "label, an hour of song, WAV": ("song.wav", lambda: song),
        "label, an hour of song, FLAC": ("song.flac", lambda: song),
        "label, a restless hour": ("restless.wav", lambda: day.make_hour(is_restless=True)),
        "label, a day": ("day/0.wav", lambda: day.make_hour(is_restless=False)),
    }
    for name, make in inputs.values():
        soundfile.write(folder / name, make(), SAMPLE_RATE)
    for hour in range(1, DAY_HOURS):
        shutil.copy(folder / "day/0.wav", folder / f"day/{hour}.wav")
    return {row: folder / name.partition("/")[0] for row, (name, _) in inputs.items()}


def _differences(these, those):
    """Compare two folders of labels. Rounding may move a boundary by a sample."""

    def read(folder):
        kinds = [("onset_s", float), ("offset_s", float), ("label", "U8")]
        options = {"dtype": kinds, "delimiter": ",", "skiprows": 1, "usecols": range(3), "ndmin": 1}
        return np.concatenate([np.loadtxt(path, **options) for path in sorted(folder.glob("*.csv"))])

    a, b = read(these), read(those)
    if len(a) != len(b):
        return {"syllables": len(a), "unlike": f"{len(b) - len(a):+} syllables"}
    shifts = np.maximum(abs(a["onset_s"] - b["onset_s"]), abs(a["offset_s"] - b["offset_s"])) * SAMPLE_RATE
    return {"syllables": len(a), "unlike": int(np.sum((a["label"] != b["label"]) | (shifts > 1.5)))}
