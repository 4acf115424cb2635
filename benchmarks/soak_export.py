"""How long `songbox export` takes over one day, in a store of ten million syllables.

python benchmarks/soak_export.py [--syllables 10000000] [--days 56]

The rows are made up, in the daemon's own schema: 8 birds that sing by turns. By default each has 22,000
syllables a day, which is about 50 minutes of song.
"""

import argparse
import json
import tempfile
from contextlib import closing
from datetime import datetime
from pathlib import Path

from common import SONGBOX, run

from songbox.demo.launch import write_config
from songbox.store.database.records import FILE_NAME, open_for_writing

FIRST_DAY = datetime(2026, 5, 1)
FILL = """
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :syllables)
INSERT INTO syllables (
    box, bird, run, seq, serial, label, confidence,
    onset_sample, offset_sample, onset_time, offset_time, model
) SELECT
    'box' || (n % 8), 'bird' || (n % 8), '0123456789abcdef', n / 8 + 1, n, char(97 + n % 11),
    1 - n % 997 / 7919.0, n * 400, n * 400 + 1600, :start + n * :apart_s, :start + n * :apart_s + 0.05,
    'fedcba9876543210'
FROM numbers
"""


def soak(syllables=10_000_000, days=56):
    with tempfile.TemporaryDirectory() as folder:
        config = write_config(
            Path(folder), [{"name": "box0", "bird": "bird0", "file": "none"}], state_dir="."
        )
        with closing(open_for_writing(Path(folder, FILE_NAME))) as database, database:
            values = {
                "syllables": syllables,
                "start": FIRST_DAY.timestamp(),
                "apart_s": days * 86_400 / syllables,
            }
            database.execute(FILL, values)
        result = {"syllables": syllables, "store_mb": round(Path(folder, FILE_NAME).stat().st_size / 1e6)}
        for name, bird in (("one_bird", ["--bird", "bird3"]), ("all_birds", [])):
            done = run(*SONGBOX, "export", config, *bird, "--since", "2026-05-04", "--until", "2026-05-04")
            rows = done.stdout.count("\n") - 1
            assert abs(rows - syllables / days / (8 if bird else 1)) <= 1
            result[name] = {"rows": rows, "wall_s": round(done.wall_s, 2), "cpu_s": round(done.cpu_s, 2)}
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--syllables", type=int, default=10_000_000)
    parser.add_argument("--days", type=int, default=56)
    print(json.dumps(soak(**vars(parser.parse_args())), indent=2))
