import http.client
import io
import socket
from contextlib import ExitStack, closing, suppress

import numpy as np
import pytest
import soundfile
from PIL import Image
from reviewing import Client
from rig import http_get, wait_for

from songbox.song import SAMPLE_RATE
from songbox.web import sound
from songbox.web.routes import Route, json_response, page_routes
from songbox.web.server import MAX_BODY_BYTES, MAX_CONNECTIONS, WebServer


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    (folder / "index.html").write_text("<p>page")
    (folder / "private.csv").write_text("private")
    routes = page_routes(folder) | {
        "/sum": Route(lambda request: json_response(sum(request.json(list[int]))), "POST"),
        "/metrics": Route(lambda _: json_response(1), is_open=True),
        "/broken": Route(lambda _: json_response({}["private"])),
    }
    with closing(WebServer("127.0.0.1", 0, routes)) as server:
        yield server


@pytest.fixture
def client(server):
    return Client(server.url)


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


def test_on_loopback_even_the_metrics_refuse_a_foreign_host(client):
    assert client.ask("/metrics")[0] == 200
    assert client.ask("/metrics", headers={"Host": "rig3:9556"})[0] == 403
    with socket.create_connection(("127.0.0.1", client.port)) as bare:
        bare.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        assert bare.recv(12).endswith(b" 200")


def test_beyond_loopback_other_computers_get_the_metrics_but_no_page(server, client, monkeypatch):
    monkeypatch.setattr(server, "server_address", ("0.0.0.0", client.port))  # it stays bound to loopback

    def from_elsewhere(path, host):
        connection = http.client.HTTPConnection("127.0.0.1", client.port, source_address=("127.0.0.2", 0))
        with closing(connection):
            connection.request("GET", path, headers={"Host": host})
            reply = connection.getresponse()
            return reply.status, reply.read()

    assert from_elsewhere("/metrics", "rig3:9556")[0] == 200
    for host in ("rig3:9556", "localhost:9556"):
        status, body = from_elsewhere("/", host)
        assert status == 403 and b"SSH tunnel" in body
    assert client.ask("/")[0] == 200
    assert client.ask("/", headers={"Host": "rig3:9556"})[0] == 403
    assert client.ask("/", headers={"X-Forwarded-For": "127.0.0.2"})[0] == 403
    assert client.ask("/metrics", headers={"X-Forwarded-For": "127.0.0.2"})[0] == 200
    assert client.ask("/metrics", headers={"Origin": "http://elsewhere.example"})[0] == 403


def test_connections_are_bounded_and_open_pages_leave_room_for_a_scraper(monkeypatch):
    routes = {"/metrics": Route(lambda _: json_response(1), is_open=True)}
    with closing(WebServer("127.0.0.1", 0, routes)) as server, ExitStack() as stack:
        monkeypatch.setattr(server.RequestHandlerClass, "timeout", 90)
        address, kept = server.server_address, 0
        for _ in range(MAX_CONNECTIONS):
            page = stack.enter_context(closing(http.client.HTTPConnection(*address)))
            page.request("GET", "/metrics")
            reply = page.getresponse()
            assert reply.read() == b"1"
            kept += not reply.will_close
        assert kept == MAX_CONNECTIONS // 2

        def is_refused():
            with socket.create_connection(address, timeout=0.1) as another, suppress(TimeoutError):
                return another.recv(12).endswith(b" 503")
            stack.enter_context(socket.create_connection(address))

        for _ in range(MAX_CONNECTIONS - kept):
            stack.enter_context(socket.create_connection(address))
        wait_for(is_refused)
        stack.close()
        wait_for(lambda: http_get(f"{server.base_url}metrics")[0] == 200)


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
