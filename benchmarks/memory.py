"""Whether the daemon alone installs, and runs 8 boxes, within a limit on memory.

python benchmarks/memory.py CGROUP MODEL SONG

CGROUP is the folder of an empty memory cgroup that has the limit, and no swap. Each step runs inside it.
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from common import ROOT
from live import open_pages, write_boxes

from songbox.config import load_config
from songbox.demo.history import make_up_hours
from songbox.demo.launch import write_config
from songbox.model import load_model
from songbox.store.database.counts import CountsKey
from songbox.web.tokens import new_token, write_token

BOXES, SECONDS = 8, 40
# What the kernel cannot drop, and the libraries' code that is in use, by their names in cgroups 1 and 2.
IN_USE = ("rss", "mapped_file", "anon", "file_mapped")


def peak_mb(cgroup, command, each_sample=lambda: None):
    """Run the command in the cgroup, and return the most memory that it had in use."""
    env = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "NUMBA_CACHE_DIR")}
    join = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup]
    peak = 0
    with subprocess.Popen([*join, *command], env=env, stdout=sys.stderr) as process:
        while process.poll() is None:
            stat = dict(line.split() for line in (cgroup / "memory.stat").read_text().splitlines())
            peak = max(peak, sum(int(stat.get(key, 0)) for key in IN_USE))
            each_sample()
            time.sleep(0.05)
    if process.returncode:
        raise RuntimeError(f"{command} ended with {process.returncode}; -9 means that memory ran out")
    return round(peak / 1e6)


def run_daemon(cgroup, songbox, folder, bird):
    """Every box has a model file and a target of its own, and one page is open."""
    folder.mkdir()
    boxes = write_boxes(folder, [bird], BOXES, SECONDS, silent=False)
    model = load_model(boxes[0]["model"])
    target = {"name": "target", "pattern": "."}
    config = write_config(folder, [box | {"target": [target]} for box in boxes])
    make_up_hours(folder / "state", CountsKey(boxes[0]["name"], boxes[0]["bird"], model.hash), 23, seed=0)
    write_token(folder / "state", token := new_token())

    def select(query):
        with closing(sqlite3.connect(folder / "state/songbox.sqlite")) as database:
            return database.execute(query).fetchone()[0]

    with ThreadPoolExecutor(1) as browser:
        pages = []

        def open_page_once_ready():
            if not pages and select("SELECT count(*) FROM statuses WHERE state = 'listening'"):
                address = load_config(config).http
                pages.append(browser.submit(open_pages, address, token, [boxes[0]["name"]], SECONDS / 2))

        peak = peak_mb(cgroup, [songbox, "run", config], open_page_once_ready)
    return {
        "peak_mb": peak,
        "syllables": select("SELECT count(*) FROM syllables"),
        "triggers": select("SELECT count(*) FROM triggers"),
        "gaps": select("SELECT count(*) FROM statuses WHERE state IN ('gap', 'lost')"),
        "page_answers": pages[0].result(),
    }


def measure(cgroup, *bird):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        pip, songbox = folder / "venv/bin/pip", folder / "venv/bin/songbox"
        yield "install", peak_mb(cgroup, [pip, "install", "--quiet", "--no-cache-dir", ROOT])
        for start in ("first start", "second start"):  # numba compiles at the first
            yield start, run_daemon(cgroup, songbox, folder / start, bird)


if __name__ == "__main__":
    for step, figures in measure(*map(Path, sys.argv[1:])):
        print(step, json.dumps(figures), flush=True)
