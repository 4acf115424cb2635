"""The browser tests of a module share one tab and one server, as a new tab takes longer than most tests."""

from contextlib import ExitStack, closing

import pytest
from browser import VIEWPORT, chromium, open_tab  # noqa: F401
from review_page import visit, write_song
from reviewing import Client, measured_session, routes_of

from songbox.web.server import WebServer


@pytest.fixture(scope="module")
def shared_tab(chromium):  # noqa: F811
    with closing(WebServer("127.0.0.1", 0, {})) as server, open_tab(chromium) as (page, faults):
        yield page, faults, server


@pytest.fixture
def page(shared_tab):
    page, faults, server = shared_tab
    faults.clear()
    yield page
    page.unroute_all()
    page.goto(server.url.replace("/?", "/web/icon.svg?"))  # Another origin would need another process.
    page.set_viewport_size(VIEWPORT)
    assert not faults


@pytest.fixture
def review(shared_tab, page, tmp_path):
    """Opens the page on a song with these labels, or else on what the folder holds, and returns a client."""
    server = shared_tab[2]
    with ExitStack() as stack:

        def start(song=None, folder=tmp_path):
            if song:
                write_song(folder, song)
            server.routes = routes_of(stack.enter_context(measured_session(folder)))
            visit(page, client := Client(server.url))
            return client

        yield start
