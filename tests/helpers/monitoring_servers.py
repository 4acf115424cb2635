"""A private Prometheus, set up as monitoring/ has it."""

import json
import shutil
import urllib.parse
from contextlib import contextmanager

from rig import ROOT, http_get, require
from sound_servers import running

from songbox.demo.launch import free_addresses


@contextmanager
def prometheus(folder, target):
    """A real Prometheus that scrapes the target. Yields a function that runs a query."""
    require("prometheus")
    config = (ROOT / "monitoring/prometheus.yml").read_text()
    (folder / "prometheus.yml").write_text(config.replace("127.0.0.1:9556", target).replace("15s", "500ms"))
    shutil.copy(ROOT / "monitoring/alerts.yml", folder)
    (address,) = free_addresses(1)

    def query(expression):
        status, body = http_get(f"http://{address}/api/v1/query?query={urllib.parse.quote(expression)}")
        return json.loads(body)["data"]["result"] if status == 200 else []

    command = ["prometheus", f"--web.listen-address={address}", "--config.file=prometheus.yml"]
    with running([*command, "--storage.tsdb.path=tsdb"], cwd=folder):
        yield query
