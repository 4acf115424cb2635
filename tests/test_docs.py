"""Runs the manual's examples, and follows its links."""

import csv
import re
import shlex
import shutil
from contextlib import closing
from datetime import date, timedelta
from functools import partial
from itertools import islice

import neurons
import numpy as np
import pytest
import soundfile
import typer
from neural_recorder import random_pulses, store_pulses
from rig import PATIENCE_S, ROOT, Rig, box, saved_song, song_file, wait_for

import songbox
from songbox.cli import app
from songbox.config import load_config
from songbox.demo import MODEL_PATH, synth

PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
}
MANUAL = [page for page in PAGES if page != "CHANGELOG.md"]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PULSES_S = random_pulses(np.random.default_rng(0), 30)
CLI = typer.main.get_command(app)

# These commands are parsed but not run. They never end, train, need a sound card, or need weeks of song.
NOT_RUN = re.compile(
    r"songbox (demo|run|stop|listen|review|discover|train|relabel|devices|init)\b"
    r"|songbox check .*--loopback"
    r"|songbox (align|spikes) .*(neural\.bin|aligned/)"  # test_neural_experiment.py runs these
    r"|songbox (grammar|rehearse) .*(\d{4}-\d\d-\d\d|--baseline )"
)


def blocks(page, language):
    return [code for name, code in FENCE.findall(PAGES[page]) if name == language]


def examples(language):
    return [
        pytest.param(code, id=f"{page}-{number}")
        for page in MANUAL
        for number, code in enumerate(blocks(page, language), 1)
    ]


def prose(page):
    return FENCE.sub("", PAGES[page])


def command_lines(page):
    return [line for code in blocks(page, "sh") for line in code.splitlines() if line.startswith("songbox ")]


def arguments(line):
    """The words between `songbox` and any comment or redirection."""
    return shlex.split(line.partition(" > ")[0], comments=True)[1:]


def option_names(command):
    return {name for parameter in command.params for name in parameter.opts + parameter.secondary_opts}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    """A daemon that has saved a song of red12, and in which blue7 keeps singing."""
    folder = tmp_path_factory.mktemp("rig")
    song = song_file(folder / "song.wav", 4)
    target = {"name": "high-e", "pattern": "d e", "pitch_window_ms": [12, 28]}
    boxes = [
        box("box1", bird="red12", file=song, target=[target]),
        box("box2", bird="blue7", file=song, loop=True),
    ]
    with Rig(folder, boxes, state_dir=folder / "state") as rig:
        rig.expect("status", box="box1", state="ended")
        wait_for(lambda: saved_song(folder) and len(songbox.read_syllables(folder / "state", bird="red12")))
        [today] = (folder / "state/song/red12").iterdir()
        yesterday = date.fromisoformat(today.name) - timedelta(days=1)
        shutil.copytree(today, today.with_name(str(yesterday)))
        store_pulses(folder / "state", 32_000 * PULSES_S, bird="red12")
        yield rig


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    """The demo's model and synthetic song, under the names that the examples use."""
    folder = tmp_path_factory.mktemp("files")
    for bird in ("red12", "blue7"):
        shutil.copy(MODEL_PATH, folder / f"{bird}.songbox")
    for name in ("red12", "recordings", "test"):
        synth.write_recordings(folder / name, bird=0, seconds=20, seed=0)
    np.savetxt(folder / "pulses.csv", PULSES_S + 1, header="time_s", comments="")
    (folder / "units.csv").write_text("unit,time_s\nu1,12.5\n")
    (day := folder / "day1").mkdir()
    sounds, seconds = neurons.present(neurons.make_stimuli(day / "stimuli"), repeats=2)
    neurons.write_presentations(day / "presentations.csv", sounds)
    neurons.write_syllables(day / "syllables.csv", sounds[:2])
    neurons.write_spikes(day / "spikes.csv", neurons.simulate({"u1": neurons.poisson()}, sounds, seconds))
    audio, segments = synth.sing(0, 6, seed=1)
    synth.write_recording(folder / "song.wav", audio, segments)
    with (folder / "days.csv").open("w", newline="") as file:
        rows = [(f"2026-03-20T{hour}:00", *segment) for hour in range(10, 16) for segment in segments]
        csv.writer(file).writerows([("start", "onset_s", "offset_s", "label"), *rows])
    # These two end with a syllable, which the recogniser gives out only when the box is finished.
    for bird, count in (("red12", 10), ("blue7", 15)):
        soundfile.write(folder / f"{bird}.wav", audio[: round(segments[count - 1].offset_s * 32_000)], 32_000)
    return folder


@pytest.fixture
def lab(example_files, rig, tmp_path, monkeypatch):
    """Work in a fresh copy of the files, beside the daemon's config."""
    shutil.copytree(example_files, tmp_path, dirs_exist_ok=True)
    (tmp_path / "songbox.toml").hardlink_to(rig.folder / "songbox.toml")  # `reload` refuses a copy
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("code", examples("python"))
def test_a_python_example_runs(code, lab, rig, monkeypatch, capsys):
    subscribe = songbox.subscribe

    def first_events(*endpoints, **options):
        with closing(subscribe(*endpoints, **options, timeout_s=PATIENCE_S)) as events:
            yield from islice(events, 3)

    monkeypatch.setattr(songbox, "subscribe", first_events)
    monkeypatch.setattr(songbox, "train", partial(songbox.train, steps=100))
    if "NWBHDF5IO" in code:
        with pytest.raises(SystemExit):
            app(arguments(*command_lines("docs/reference/nwb.md")))
        capsys.readouterr()
    exec(code.replace("tcp://127.0.0.1:5556", rig.config.publish), {})
    assert capsys.readouterr().out


@pytest.mark.slow
def test_the_streaming_example_gives_every_syllable_of_both_boxes(example_files, monkeypatch, capsys):
    monkeypatch.chdir(example_files)
    [code] = blocks("docs/reference/models.md", "python")
    exec(code, {})
    boxes = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert (boxes.count("0"), boxes.count("1")) == (10, 15)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in MANUAL if not all(map(NOT_RUN.match, command_lines(page)))]
)
def test_the_quick_commands_of_a_page_succeed(page, lab, capfd):
    """`capfd` gives `export` a real file descriptor to write to."""
    for line in command_lines(page):
        if not NOT_RUN.match(line):
            with pytest.raises(SystemExit) as ended:
                app(arguments(line))
            assert ended.value.code == 0, line


@pytest.mark.parametrize("page", MANUAL)
def test_command_lines_parse(page):
    for line in command_lines(page):
        name, *rest = arguments(line)
        if name not in option_names(CLI):
            CLI.commands[name].make_context(name, rest)


@pytest.mark.parametrize("page", MANUAL)
def test_commands_and_options_in_the_text_exist(page):
    every_option = {"--help"}.union(*map(option_names, [CLI, *CLI.commands.values()]))
    for span in re.findall(r"`([^`]+)`", prose(page)):
        options = set(re.findall(r"--[a-z-]+", span))
        if command := re.match(r"songbox ([a-z]+)", span):
            assert options <= option_names(CLI.commands[command[1]]), span
        elif span.startswith(("--", "songbox --")) and page != "docs/benchmarks.md":
            assert options <= every_option, span


@pytest.mark.parametrize("code", examples("toml"))
def test_a_config_example_loads(code, tmp_path):
    a_box = '[[box]]\nname = "box1"\nbird = "red12"\nmodel = "red12.songbox"\ndevice = "card"\nchannel = 1\n'
    if "[[box]]" not in code:
        code = a_box + code if code.startswith("[[box.") else code + a_box
    (path := tmp_path / "songbox.toml").write_text(code, encoding="utf-8")
    assert load_config(path).box[0].bird == "red12"


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        file, _, anchor = link.partition("#")
        target = ((ROOT / page).parent / file if file else ROOT / page).resolve()
        assert target.exists(), link
        assert not anchor or anchor in anchors(target.relative_to(ROOT.resolve()).as_posix()), link


def test_the_readme_links_to_every_page():
    assert [page for page in PAGES if page != "README.md" and f"]({page})" not in PAGES["README.md"]] == []
