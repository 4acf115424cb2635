"""A page needs the token in its address. The room's own tests check that with a running daemon."""

import os
import re
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest
from browser import chromium, page  # noqa: F401
from reviewing import Client, write_bird
from rig import wait_for
from systems import require_linux

from songbox.web.routes import Route
from songbox.web.server import WebServer
from songbox.web.tokens import FILE_NAME, TokenFile, read_token

# ruff: noqa: F811


def is_public(path):
    return bool(path.stat().st_mode & stat.S_IRWXO)


def test_the_token_is_stored_as_soon_as_it_can_be_and_again_after_a_deletion(tmp_path, monkeypatch):
    monkeypatch.setattr("songbox.web.tokens.CHECK_INTERVAL_S", 0.01)
    state = tmp_path / "state"
    with closing(TokenFile(state)) as kept:
        for name in ("deleted", "deleted again"):
            state.mkdir()
            assert wait_for(lambda: read_token(state)) == kept.token
            state.rename(tmp_path / name)  # The token could be written again in the middle of an rmtree.
    (tmp_path / FILE_NAME).touch()  # as a power cut leaves it
    with closing(TokenFile(tmp_path)) as fresh:
        assert read_token(tmp_path) == fresh.token != kept.token


@pytest.mark.slow
def test_a_browser_keeps_the_cookies_of_two_servers_apart(page):
    routes = {"/": Route(lambda: 1)}
    with (
        closing(WebServer("127.0.0.1", 0, routes)) as one,
        closing(WebServer("127.0.0.1", 0, routes)) as two,
    ):
        assert page.goto(one.url).status == 200
        assert page.goto(two.url.partition("?")[0]).status == 403
        assert page.goto(two.url).status == 200
        assert [page.goto(server.url.partition("?")[0]).status for server in (one, two)] == [200, 200]


@pytest.mark.slow
def test_review_opens_a_browser_without_the_token_on_its_command_line(chromium, tmp_path):
    require_linux("a pseudo-terminal, and a shell script as the browser")
    write_bird(tmp_path / "bird", 1)
    browser, opened = tmp_path / "browser", tmp_path / "opened"
    browser.write_text(f'#!/bin/sh\necho "$@" > {opened}\n')
    browser.chmod(0o700)
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "songbox", "review", tmp_path / "bird"]
    env = os.environ | {"BROWSER": str(browser), "HOME": str(tmp_path)}
    with subprocess.Popen(command, stdout=terminal, env=env) as process, closing(chromium.new_page()) as tab:
        try:
            given = wait_for(lambda: opened.exists() and opened.read_text().strip())
            assert given.startswith("file:")
            url = re.search(r"http://\S+", os.read(screen, 4096).decode())[0]
            file = Path(url2pathname(urlsplit(given).path))
            assert not is_public(file)
            stranger = Client(url.partition("?")[0])
            assert stranger.ask("/api/state")[0] == stranger.ask("/api/edit", "{}")[0] == 403
            with tab.expect_response("**/api/state*") as answer:
                tab.goto(given, wait_until="commit")
            assert answer.value.status == 200 and tab.url.startswith(url)
        finally:
            process.terminate()
    os.close(screen)
    os.close(terminal)
    assert not file.exists()
