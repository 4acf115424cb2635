"""A small bird, and `songbox review` serving it."""

import http.client
import json
import shutil
import time
from contextlib import closing, contextmanager
from functools import cache
from urllib.parse import urlencode, urlsplit

from songbox.demo import synth
from songbox.recordings.folders import find_labelled
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.segments import read_segments, write_segments
from songbox.song import SAMPLE_RATE, Syllable
from songbox.store.song.unfinished import UnfinishedFile
from songbox.web.review.api import routes
from songbox.web.review.birds import BirdSessions
from songbox.web.review.session import ReviewSession
from songbox.web.server import WebServer

SUFFIXES = [".csv", ".wav.not.mat", ".txt", ".Table.1.selections.txt", ".TextGrid"]

_sing = cache(synth.sing)


def write_bird(folder, recordings=2, seconds=4):
    """Writes 0.wav, 1.wav and so on, with their labels. Returns the segments of each."""
    songs = [_sing(0, seconds, seed) for seed in range(recordings)]
    for number, song in enumerate(songs):
        synth.write_recording(folder / f"{number}.wav", *song)
    return [list(segments) for _, segments in songs]


def write_bird_as(folder, suffix):
    for number, segments in enumerate(write_bird(folder)):
        (folder / f"{number}.csv").unlink()
        write_segments(LabelledRecording(folder / f"{number}.wav", folder / f"{number}{suffix}"), segments)


def writable_copy(source, folder):
    shutil.copytree(source, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
    for path in [folder, *filter(lambda path: path.is_dir(), folder.iterdir())]:
        path.chmod(0o755)


def on_disk(folder):
    """The segments of each recording, as `train` finds them."""
    return [read_segments(recording) for recording in find_labelled([folder])]


def contents(folder):
    """Every file that is not hidden."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {
        path: path.read_bytes() for path in files if "/." not in f"/{path.relative_to(folder).as_posix()}"
    }


class Client:
    """Sends requests as the page does."""

    def __init__(self, url):
        self.url, self.port = url, urlsplit(url).port

    def ask(self, path, body=None, headers=None):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=20)) as connection:
            own = {"Content-Type": "application/json"} if body is not None else {}
            path += f"{'&' if '?' in path else '?'}{urlsplit(self.url).query}"
            connection.request("GET" if body is None else "POST", path, body, own | (headers or {}))
            response = connection.getresponse()
            return response.status, response.read(), response.headers

    def get(self, name, **query):
        status, body, _ = self.ask(f"/api/{name}?{urlencode(query)}")
        assert status == 200, body
        return json.loads(body)

    def song(self, recording):
        return self.get("song", recording=recording)["syllables"]

    def attempt(self, type, seen=None, **fields):
        state = seen or self.get("state")
        proposal = {"run": state["run"], "revision": state["revision"], "edit": {"type": type, **fields}}
        status, body, _ = self.ask("/api/edit", json.dumps(proposal))
        return status, json.loads(body)

    def edit(self, type, **fields):
        status, answer = self.attempt(type, **fields)
        assert status == 200, answer
        return answer

    def refusal(self, type, **fields):
        status, answer = self.attempt(type, **fields)
        assert status == 409, answer
        return answer["error"]


def routes_of(session):
    return routes(BirdSessions({"": lambda: session}))


@contextmanager
def measured_session(folder, **options):
    with closing(ReviewSession(folder, **options)) as session:
        deadline = time.monotonic() + 60
        while session.share_measured < 1:
            assert time.monotonic() < deadline
            time.sleep(0.005)
        yield session


@contextmanager
def reviewing(folder, **options):
    """Yields a client of a review that has measured every syllable."""
    with (
        measured_session(folder, **options) as session,
        closing(WebServer("127.0.0.1", 0, routes_of(session))) as server,
    ):
        yield Client(server.url)


def save_song(folder, day="2026-03-28", model="5f3a9c01", seconds=20, seed=0, relabel=None):
    """One recording as the daemon saves it. `relabel` takes a segment and gives a label and a confidence."""
    audio, segments = _sing(0, seconds, seed)
    name = f"{day} {folder.name}_{day}T0715{seed:02}_316+0100_box1.part"
    file = UnfinishedFile(folder.parents[1] / "unfinished" / folder.name / name, model)
    file.append((audio * 32767).astype("<i2"), [])
    relabel = relabel or (lambda segment: (segment.label, 0.999))
    file.finish([Syllable(*(round(t * SAMPLE_RATE) for t in s[:2]), *relabel(s)) for s in segments])
    return segments
