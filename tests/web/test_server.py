import http.client
import socket
from contextlib import ExitStack, closing

import pytest
from reviewing import Client
from rig import wait_for

from songbox.web.routes import Route, static_routes
from songbox.web.server import MAX_BODY_BYTES, MAX_CONNECTIONS, WebServer

NUMBERS = '{"numbers": [1, 2]}'


def add(numbers: list[int]):
    return sum(numbers)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    (folder / "index.html").write_text("<p>page")
    (folder / "private.csv").write_text("private")
    routes = static_routes(folder) | {
        "/sum": Route(add, "POST"),
        "/metrics": Route(lambda: 1, needs_token=False),
        "/broken": Route(lambda: {}["private"]),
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
    assert client.ask("/sum", NUMBERS, headers)[0] == status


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


@pytest.mark.slow
def test_connections_are_bounded_and_open_pages_leave_room_for_a_scraper(monkeypatch):
    routes = {"/metrics": Route(lambda: 1, needs_token=False)}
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
        wait_for(lambda: len(server.connections) == kept)
        for count in range(kept + 1, MAX_CONNECTIONS + 1):
            stack.enter_context(socket.create_connection(address))
            if count % 32 == 0:  # More at once could overflow the listening queue.
                wait_for(lambda count=count: len(server.connections) == count)
        with socket.create_connection(address, timeout=20) as one_too_many:
            assert one_too_many.recv(12).endswith(b" 503")
        stack.close()
        wait_for(lambda: not server.connections)
        assert Client(server.url).ask("/metrics")[0] == 200


@pytest.mark.parametrize("path", ["/private.csv", "/web/../server.py", "/web/%2e%2e/server.py", "/web/"])
def test_nothing_else_is_served(client, path):
    assert client.ask(path)[0] == 404


def test_bad_requests_are_refused(client):
    assert client.ask("/sum", NUMBERS)[:2] == (200, b"3")
    assert client.ask("/sum")[0] == 405
    assert client.ask("/sum", '{"numbers": ["one"]}')[0] == 400
    assert client.ask("/sum", NUMBERS[:-2])[0] == 400
    assert client.ask("/sum", NUMBERS, {"Content-Type": "text/plain"})[0] == 415
    assert client.ask("/sum", "", {"Content-Length": str(MAX_BODY_BYTES + 1)})[0] == 413
    assert client.ask("/sum", "", {"Content-Length": "-1"})[0] == 411
    status, body, _ = client.ask("/broken")
    assert status == 500 and b"private" not in body
