import io
from contextlib import closing

import numpy as np
import pytest
import soundfile
from PIL import Image
from reviewing import Client

from songbox.song import SAMPLE_RATE
from songbox.web import sound
from songbox.web.routes import Route, json_response, page_routes
from songbox.web.server import MAX_BODY_BYTES, WebServer


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    (folder / "index.html").write_text("<p>page")
    (folder / "private.csv").write_text("private")
    routes = page_routes(folder) | {
        "/sum": Route(lambda request: json_response(sum(request.json(list[int]))), "POST"),
        "/metrics": Route(lambda _: json_response(1), any_host=True),
        "/broken": Route(lambda _: json_response({}["private"])),
    }
    with closing(WebServer("127.0.0.1", 0, routes)) as server:
        yield Client(server.server_address[1])


def test_a_page_may_load_only_its_own_files(client):
    status, body, headers = client.ask("/")
    assert (status, body) == (200, b"<p>page")
    assert "default-src 'self'" in headers["Content-Security-Policy"]
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert client.ask("/web/page.js")[2]["Content-Type"].startswith("text/javascript")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),  # through an SSH tunnel
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),  # a link
        ({"Host": "elsewhere.example"}, 403),
        ({"Host": "127.0.0.1.elsewhere.example"}, 403),
        ({"Host": "elsewhere.example", "Origin": "http://elsewhere.example"}, 403),
        ({"Host": ""}, 403),
        ({"Origin": "http://elsewhere.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "image"}, 403),
    ],
)
def test_foreign_hosts_and_origins_are_refused(client, headers, status):
    assert client.ask("/", headers=headers)[0] == status
    assert client.ask("/sum", "[1, 2]", headers)[0] == status


def test_a_scraper_may_use_another_name_but_a_site_may_not(client):
    assert client.ask("/metrics", headers={"Host": "rig3:9556"})[0] == 200
    assert client.ask("/metrics", headers={"Origin": "http://elsewhere.example"})[0] == 403


@pytest.mark.parametrize("path", ["/private.csv", "/web/../server.py", "/web/%2e%2e/server.py", "/web/"])
def test_nothing_else_is_served(client, path):
    assert client.ask(path)[0] == 404


def test_bad_requests_are_refused(client):
    assert client.ask("/sum", "[1, 2]")[:2] == (200, b"3")
    assert client.ask("/sum")[0] == 405
    assert client.ask("/sum", '["one"]')[0] == 400
    assert client.ask("/sum", "[1")[0] == 400
    assert client.ask("/sum", "[1]", {"Content-Type": "text/plain"})[0] == 415
    assert client.ask("/sum", "", {"Content-Length": str(MAX_BODY_BYTES + 1)})[0] == 413
    assert client.ask("/sum", "", {"Content-Length": "-1"})[0] == 411
    status, body, _ = client.ask("/broken")
    assert status == 500 and b"private" not in body


def test_a_tone_is_drawn_at_its_time_and_pitch_and_played_audibly():
    audio = np.zeros(SAMPLE_RATE, np.float32)
    audio[16_000:24_000] = 0.01 * np.sin(2 * np.pi * 3000 * np.arange(8000) / SAMPLE_RATE)
    levels = sound.spectrogram(audio, np.arange(0, SAMPLE_RATE, 32))
    assert levels.max() == pytest.approx(-40, abs=0.2)
    assert np.flatnonzero(levels.max(axis=1) > -46)[[0, -1]] == pytest.approx([500, 750], abs=1)
    shades = np.array(Image.open(io.BytesIO(sound.picture(levels, sound.Contrast()).body)))
    assert (sound.ROWS - 1 - shades[:, 600].argmax()) / sound.ROWS * sound.TOP_HZ == 3000
    played, rate = soundfile.read(io.BytesIO(sound.snippet(audio).body))
    assert (len(played), rate, played.max()) == (len(audio), SAMPLE_RATE, pytest.approx(0.5, abs=0.01))
