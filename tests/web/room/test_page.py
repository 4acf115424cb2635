"""The room's page in real Chromium, against the real daemon."""

import base64
import io
import json
import os
import signal
import stat
import time
from contextlib import chdir, redirect_stdout, suppress
from itertools import combinations
from urllib.parse import urlencode

import numpy as np
import psutil
import pytest
import soundfile
from browser import chromium, page  # noqa: F401
from PIL import Image
from playwright.sync_api import expect
from reviewing import Client
from rig import PATIENCE_S, Rig, box, room, song_file, wait_for
from systems import require_linux

from songbox.cli import app
from songbox.demo import MODEL_PATH, synth
from songbox.demo.history import make_up_hours
from songbox.model import load_model
from songbox.song import SAMPLE_RATE
from songbox.store.database.counts import CountsKey
from songbox.web import media
from songbox.web.room.strip import HOP_SAMPLES, MAX_SAMPLES
from songbox.web.tokens import FILE_NAME

# ruff: noqa: F811
pytestmark = pytest.mark.slow

MARKUP = '<img src=x> & "#?=%'
SONG_S = 8
expect.set_options(timeout=PATIENCE_S * 1000)

RECORD_TEXT = """
window.written = new Set();
const fillText = CanvasRenderingContext2D.prototype.fillText;
CanvasRenderingContext2D.prototype.fillText = function (text, ...place) {
  if (this.canvas.id === "spectrogram") written.add(text);
  fillText.call(this, text, ...place);
};
"""

PAINTED = """(chips) => chips.map((chip) => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  pen.fillStyle = chip.style.background;
  pen.fillRect(0, 0, 1, 1);
  return [...pen.getImageData(0, 0, 1, 1).data];
})"""


def boxes_in(folder):
    song = {"file": folder / "song.wav", "loop": True}
    rule = {"pitch_window_ms": [10, 26], "shift": "up", "pitch_below_hz": 9000, "training_from": "2020-01-01"}
    return [
        box(MARKUP, **song, target=[{"name": "<b>d</b>", "pattern": "c d"} | rule]),
        box("new", **song, model=None),
        box("quiet", file=folder / "quiet.wav", loop=True),
        box("unplugged", device="no such card", channel=1),
        box("damaged", **song, model=folder / "absent.songbox"),
    ]


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    folder = tmp_path_factory.mktemp("room")
    song_file(folder / "song.wav", SONG_S)
    soundfile.write(folder / "quiet.wav", room(2), SAMPLE_RATE)
    (folder / "state").mkdir(0o755)
    make_up_hours(folder / "state", CountsKey(MARKUP, f"bird of {MARKUP}", load_model(MODEL_PATH).hash), 6, 0)
    with Rig(folder, boxes_in(folder), provider="cpu") as running:
        running.expect("status", box="quiet", state="listening")
        yield running


@pytest.fixture
def client(rig):
    return Client(rig.url)


def status_of(rig, mode=0o600):
    """Returns what `songbox status` prints into a file with these permissions."""
    path = rig.folder / "status.txt"
    with path.open("w") as file, chdir(rig.folder), redirect_stdout(file), suppress(SystemExit):
        path.chmod(mode)
        app(["status"])
    return path.read_text()


def row(page, name):
    return page.locator("a.row").filter(has=page.get_by_text(name, exact=True))


def test_a_singing_box_has_live_labels_its_syntax_its_hours_and_bouts_that_play(page, rig, client):
    page.add_init_script(RECORD_TEXT)
    page.goto(client.url)
    expect(page.locator("#box-name")).to_have_text(f"{MARKUP} · bird of {MARKUP}")
    expect(page.locator("#liveness")).to_have_text("live")
    wait_for(lambda: set("abcd") <= set(page.evaluate("[...written]")))
    expect(page.locator("#syntax .chunk")).to_contain_text(list("abcde"))
    expect(page.locator("#hours figcaption")).to_contain_text(["Songs", "entropy", "After d"])
    expect(page.locator("#targets")).to_contain_text("silent")
    expect(page.locator("#targets b")).to_have_text("<b>d</b>")
    expect(page.locator("#targets")).to_contain_text("In training since 2020-01-01 00:00")
    expect(page.locator("#experiment figcaption")).to_contain_text(["<b>d</b>Hz"])
    expect(page.locator("#experiment figcaption")).to_contain_text(["trigger— threshold"])
    assert not page.locator("img").count()

    with page.expect_response("**/api/sound?*", timeout=PATIENCE_S * 1000) as played:
        page.locator(".bout:enabled").last.click(timeout=PATIENCE_S * 1000)
    playing = page.locator(".bout[aria-pressed=true]")
    asked = dict(pair.split("=") for pair in played.value.url.partition("?")[2].split("&"))
    (bout,) = rig.select("bout", box=MARKUP, onset_time=float(asked["start_time"]))
    clip = soundfile.read(io.BytesIO(played.value.body()))[0]
    source = np.roll(synth.sing(0, SONG_S, 5)[0], -bout["onset_sample"])[:4000]
    assert np.correlate(clip[:14_000], source).argmax() / SAMPLE_RATE == pytest.approx(0.2, abs=0.01)
    assert len(clip) >= bout["offset_sample"] - bout["onset_sample"]
    expect(page.locator("#play-fault")).to_be_empty()

    page.click("#pause")
    expect(page.locator("#liveness")).to_have_text("paused")
    row(page, "quiet").click()
    expect(playing).to_have_count(0)
    expect(page.locator("#experiment-pane")).to_be_hidden()
    expect(page.locator("#liveness")).to_have_text("live")


def test_the_room_needs_its_token(rig):
    for path in ("/", "/main.js", "/web/page.js", "/api/rows", "/api/strip?box=new", "/nothing"):
        assert rig.get(path)[0] == 403
    url, token = rig.url, rig.daemon.token
    for wrong in ("", token[:-1], f"{token}0", "%C3%A9%FF"):
        assert rig.get(f"/?token={wrong}")[0] == 403
    for path, expected in (("/metrics", 200), ("/status", 200), ("/healthz", 503)):  # A box is unplugged.
        status, body, headers = Client(url.partition("?")[0]).ask(path)
        assert status == expected and token not in f"{body}{headers}"
    assert rig.get(f"/?token={token}")[0] == 200
    assert url in rig.log and url in status_of(rig)


def test_other_accounts_cannot_read_the_token(rig):
    require_linux("the modes of files")
    rig.expect("status", state="listening")
    for path in (rig.log_path, rig.folder / "state" / FILE_NAME):
        assert not path.stat().st_mode & stat.S_IRWXO
    public = status_of(rig, 0o644)
    assert "listening" in public and rig.daemon.token not in public


def test_each_kind_of_box_says_what_it_has_and_lacks(page, client):
    page.goto(f"{client.url}#box=quiet")
    expect(page.locator("#totals")).to_have_text("5 boxes · 4 listening · 2 need attention")
    expect(row(page, "quiet").locator(".level")).to_have_text("\N{MINUS SIGN}54 dB")
    expect(row(page, "quiet").locator(".songs")).to_have_text("0")
    expect(page.locator("#bouts")).to_have_text("No song yet.")
    expect(page.locator("#hours")).to_have_text("No song was labelled in these hours.")
    expect(page.locator("#syntax")).to_contain_text("needs 10 bouts")

    row(page, "unplugged").click()
    expect(row(page, "unplugged").locator(".state")).to_have_text("lost")
    expect(page.locator("#liveness")).to_have_text("lost")
    expect(page.locator("#messages .bad")).not_to_be_empty()

    page.keyboard.press("ArrowDown")
    expect(row(page, "damaged").locator(".tags")).to_have_text("bad model")
    expect(page.locator("#messages")).to_contain_text("absent.songbox")

    row(page, "new").click()
    page.reload()
    expect(page.locator("#bouts-title")).to_have_text("Recent recordings")
    expect(page.locator("#syntax")).to_contain_text("no model")
    expect(page.locator("#liveness")).to_have_text("live")
    expect(page.locator(".bout:enabled").first).to_be_visible()


def test_a_box_that_the_daemon_has_stopped_taking_in_is_not_shown_as_listening(page, client):
    def a_minute_on(route):
        rows = client.get("rows")
        route.fulfill(json=rows | {"time": rows["time"] + 60})

    page.route("**/api/rows?*", a_minute_on)
    page.goto(client.url)
    expect(row(page, "quiet").locator(".state")).to_have_text("stalled")
    expect(page.locator("#liveness")).to_have_text("stalled")


@pytest.mark.parametrize("width", [1280, 360])
def test_long_names_are_shown_whole_and_lines_differ_in_colour(page, client, width):
    rows, plots = client.get("rows"), client.get("hours", box=MARKUP)
    names = [f"rack-A-chamber-{number:02}" for number in range(1, 25)] + [f"{'north-wing-' * 5}7"]
    rows["boxes"] = [
        rows["boxes"][0] | {"box": name, "bird": name[::-1], "bouts_today": 1234} for name in names
    ]
    point = plots["branch_points"][0]
    point[1] = dict.fromkeys(["a", "v", "C", "7"], point[1]["e"])  # a and v have one hue
    page.route("**/api/rows?*", lambda route: route.fulfill(json=rows))
    page.route("**/api/hours?*", lambda route: route.fulfill(json=plots))
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(f"{client.url}#box={names[-1]}")
    expect(page.locator("a.row")).to_have_count(25)
    chips = page.locator("#hours figure").nth(2).locator(".chip")
    expect(chips).to_have_count(4)
    colours = np.array(chips.evaluate_all(PAINTED))
    assert min(np.linalg.norm(a - b) for a, b in combinations(colours, 2)) > 90
    is_cut = (
        "(all) => all.filter((each) => each.scrollWidth > each.clientWidth + 1).map((each) => each.outerHTML)"
    )
    assert page.locator("a.row, a.row > *, #box-name, figcaption, html").evaluate_all(is_cut) == []


def test_a_birds_songs_are_shown_after_a_move_a_new_model_or_a_restart_without_one(page, tmp_path):
    def songs(rig):
        rows = json.loads(rig.get("/status")[1])["boxes"]
        return {row["bird"]: (row["bouts_today"], row["last_song_time"]) for row in rows}

    song = {"file": song_file(tmp_path / "song.wav", 4)}
    soundfile.write(tmp_path / "quiet.wav", room(2), SAMPLE_RATE)
    quiet = {"file": tmp_path / "quiet.wav", "loop": True}
    first = [
        box("a", **song, bird="red"),
        box("b", **song, bird="blue"),
        box("c", **song, bird="new", model=None),
    ]
    with Rig(tmp_path, first, provider="cpu") as rig:
        assert rig.wait() == 0
    bouts = rig.select("bout", bird="red")
    ended = pytest.approx(bouts[-1]["offset_time"], abs=2)

    second = [box("d", **quiet, bird="red"), box("b", **quiet, bird="blue", model=None), first[2] | quiet]
    with Rig(tmp_path, second, provider="cpu") as rig:
        rig.expect("status", 3, state="listening")
        expected = {"red": (len(bouts), ended), "blue": (len(bouts), ended), "new": (0, ended)}
        assert songs(rig) == expected
        lines = status_of(rig).splitlines()[1:4]
        assert all(time.strftime("%Y-%m-%d") in line for line in lines)
        assert all(f" {len(bouts)} " in line for line in lines[:2])

        rig.reload([*second[:2], box("e", **quiet, bird="new")], provider="cpu")
        assert songs(rig) == expected
        page.goto(rig.url)
        for name, count in (("d", len(bouts)), ("b", len(bouts)), ("e", 1)):
            row(page, name).click()
            expect(page.locator("#box-name")).to_contain_text(f"{name} · ")
            expect(page.locator("#facts")).to_contain_text("last song")
            expect(page.locator(".bout:enabled")).to_have_count(count)
            expect(page.locator("#hours")).to_contain_text("No song was labelled" if name == "e" else "Songs")
            with page.expect_response("**/api/sound?*") as played:
                page.locator(".bout").first.click()
            assert played.value.status == 200
        rig.stop()


def test_a_strip_is_the_sound_at_its_samples_with_the_published_labels(rig, client):
    def strip_with_song():
        strip = client.get("strip", box=MARKUP)
        is_inside = any(
            strip["start"] < syllable["onset_sample"] < strip["stop"] for syllable in strip["syllables"]
        )
        return strip["picture"] and is_inside and strip

    strip = wait_for(strip_with_song)
    assert strip["stop"] - strip["start"] <= MAX_SAMPLES
    shades = np.array(Image.open(io.BytesIO(base64.b64decode(strip["picture"]))))[::-1].T
    centres = np.arange(strip["start"] + HOP_SAMPLES // 2, strip["stop"], HOP_SAMPLES)
    levels = media.spectrogram(synth.sing(0, SONG_S, 5)[0], centres % (SONG_S * SAMPLE_RATE))
    drawn = (shades > 0) & (shades < 255)
    assert np.corrcoef(shades[drawn], levels[drawn])[0, 1] > 0.99
    for syllable in strip["syllables"]:
        rig.expect(**syllable)


def test_bad_questions_get_clear_answers_and_the_daemon_loads_no_plotting(rig, client):
    def ask(name, **query):
        status, body, _ = client.ask(f"/api/{name}?{urlencode(query)}")
        return status, json.loads(body)["error"]

    assert ask("bouts", box="../state") == (409, "the daemon has no box named '../state'")
    assert ask("strip")[0] == ask("strip", box="new", after=10**400)[0] == 400
    assert ask("hours", box="quiet", count=10**6)[0] == 400
    assert ask("sound", box="new", start_time="nan", end_time=1)[0] == 400
    assert ask("sound", box="quiet", start_time=0, end_time=1e10)[0] == 409
    assert client.ask("/api/rows", "{}")[0] == 405
    for path in ("/", "/api/rows", "/api/sound", "/status", "/metrics", "/healthz"):
        assert client.ask(path, headers={"Host": "elsewhere.example"})[0] == 403
        assert client.ask(path, headers={"Origin": "http://elsewhere.example"})[0] == 403
    assert client.get("syntax", box=MARKUP)["layout"]
    assert not [each for each in psutil.Process(rig.process.pid).memory_maps() if "matplotlib" in each.path]
    assert "Traceback" not in rig.log


def test_the_page_follows_a_reload_a_hang_a_stop_and_a_restart(page, tmp_path):
    song = {"file": song_file(tmp_path / "song.wav", 2), "loop": True}
    many = [box(f"box{number}", **song, model=None) for number in range(128)]
    outage, liveness = page.locator("#outage"), page.locator("#liveness")

    def expect_not_live():
        expect(outage).to_be_visible()
        expect(outage).to_contain_text("Not live. The daemon is not answering.")
        expect(liveness).to_have_text("not live")
        assert set(page.locator(".state").all_text_contents()) == {"unknown"}

    with Rig(tmp_path, many[:1], provider="cpu") as rig:
        rig.expect("status", state="listening")
        page.goto(f"{rig.url}#box=box0")
        expect(liveness).to_have_text("live")
        expect(outage).to_be_hidden()

        rig.process.send_signal(signal.SIGSTOP)
        expect_not_live()
        rig.process.send_signal(signal.SIGCONT)
        expect(liveness).to_have_text("live")

        rig.reload(many[1:], provider="cpu")
        expect(page.locator("a.row")).to_have_count(127)
        expect(page.locator("#no-box")).to_contain_text("no box named “box0”")
        expect(page.locator("#box")).to_be_hidden()
        row(page, "box1").click()
        expect(page.locator("#box-name")).to_have_text("box1 · bird of box1")
        page.fill("#search", "BOX12")
        expect(page.locator("a.row:visible")).to_have_count(9)
        rig.stop()
        expect_not_live()

    # The open page shows that the token outlives a restart. It must stay out of systemd's journal.
    token, service = rig.daemon.token, os.environ | {"JOURNAL_STREAM": "8:1"}
    with Rig(
        tmp_path, [many[1] | {"bird": "next"}], env=service, http=rig.config.http, provider="cpu"
    ) as rig:
        expect(page.locator("#box-name")).to_have_text("box1 · next")
        expect(liveness).to_have_text("live")
        expect(outage).to_be_hidden()
        expect(page.locator("a.row:visible")).to_have_count(1)
        assert "`songbox status` prints" in rig.log and token not in rig.log
