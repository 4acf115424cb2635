"""Only those who have the token in a page's address get the page."""

import os
import pty
import re
import shutil
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from browser import chromium, page  # noqa: F401
from reviewing import Client, write_bird
from rig import Rig, box, http_get, song_file, songbox, wait_for

from songbox.web.routes import Route, json_response
from songbox.web.server import WebServer
from songbox.web.tokens import FILE_NAME, TokenFile, read_token

# ruff: noqa: F811
OPEN_PATHS = ("/metrics", "/healthz", "/status")


def is_public(path):
    return bool(path.stat().st_mode & stat.S_IRWXO)


def test_the_room_needs_its_token_which_outlives_a_restart_and_stays_out_of_the_journal(tmp_path):
    boxes = [box("one", file=song_file(tmp_path / "song.wav", 2), loop=True, model=None)]
    (tmp_path / "state").mkdir(0o755)
    with Rig(tmp_path, boxes, provider="cpu") as rig:
        rig.expect("status", state="listening")
        for path in ("/", "/main.js", "/web/page.js", "/api/rows", "/api/strip?box=one", "/nothing"):
            assert rig.get(path)[0] == 403
        url, token = rig.url, rig.daemon.token
        for wrong in ("", token[:-1], f"{token}0", "%C3%A9%FF"):
            assert rig.get(f"/?token={wrong}")[0] == 403
        for path in OPEN_PATHS:
            status, body, headers = Client(url.partition("?")[0]).ask(path)
            assert status == 200 and token not in f"{body}{headers}"
        assert http_get(url)[0] == 200
        assert url in rig.log and url in songbox("status", cwd=tmp_path).stdout
        assert not is_public(rig.log_path) and not is_public(tmp_path / "state" / FILE_NAME)

        with (public := tmp_path / "status.txt").open("w") as file:
            public.chmod(0o644)
            subprocess.run([sys.executable, "-m", "songbox", "status"], cwd=tmp_path, stdout=file)
        assert "listening" in public.read_text() and token not in public.read_text()
        rig.stop()

    service = os.environ | {"JOURNAL_STREAM": "8:1"}
    with Rig(tmp_path, boxes, env=service, http=rig.config.http, provider="cpu") as rig:
        rig.expect("status", state="listening")
        assert http_get(url)[0] == 200
        assert "`songbox status` prints" in rig.log and token not in rig.log


def test_the_token_is_stored_as_soon_as_it_can_be_and_again_after_a_deletion(tmp_path):
    state = tmp_path / "state"
    with closing(TokenFile(state)) as kept:
        for _ in range(2):
            state.mkdir()
            assert wait_for(lambda: read_token(state)) == kept.token
            shutil.rmtree(state)
    (tmp_path / FILE_NAME).touch()  # as a power cut leaves it
    with closing(TokenFile(tmp_path)) as fresh:
        assert read_token(tmp_path) == fresh.token != kept.token


def test_a_browser_keeps_the_cookies_of_two_servers_apart(page):
    routes = {"/": Route(lambda _: json_response(1))}
    with (
        closing(WebServer("127.0.0.1", 0, routes)) as one,
        closing(WebServer("127.0.0.1", 0, routes)) as two,
    ):
        assert page.goto(one.url).status == 200
        assert page.goto(two.base_url).status == 403
        assert page.goto(two.url).status == 200
        assert [page.goto(server.base_url).status for server in (one, two)] == [200, 200]


def test_review_opens_a_browser_without_the_token_on_its_command_line(chromium, tmp_path):
    write_bird(tmp_path / "bird", 1)
    browser, opened = tmp_path / "browser", tmp_path / "opened"
    browser.write_text(f'#!/bin/sh\necho "$@" > {opened}\n')
    browser.chmod(0o700)
    screen, terminal = pty.openpty()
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
