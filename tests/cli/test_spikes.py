import csv
import json
import shutil
from itertools import pairwise
from urllib.parse import unquote
from xml.etree import ElementTree

import neurons
import numpy as np
import pytest
import soundfile
from browser import chromium, open_tab  # noqa: F401
from neurons import write_presentations, write_spikes, write_syllables, write_table
from typer.testing import CliRunner

from songbox.analysis.spikes.heard import analyse_heard
from songbox.analysis.spikes.presentations import read_presentations
from songbox.analysis.spikes.units import Unit
from songbox.cli import app
from songbox.errors import SongboxError

NAME = "=<b>&"
NEURONS = {
    "selective": neurons.driven({"forward": 20, "order-reversed": 10}),
    "auditory": neurons.driven({"forward": 10, "both-reversed": 20}),
    "locked": neurons.locked("c"),
    NAME: neurons.history({"c": 30, "e": 60}),
    "untuned": neurons.poisson(),
}


def run(*arguments):
    return CliRunner().invoke(app, ["spikes", *map(str, arguments)], catch_exceptions=False).stdout


def results(*arguments):
    return json.loads(run(*arguments, "--json"))


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """The arguments of an experiment, its sounds and its spikes."""
    folder = tmp_path_factory.mktemp("played")
    sounds, seconds = neurons.present(neurons.make_stimuli(folder / "stimuli"), repeats=12)
    spikes = neurons.simulate(NEURONS, sounds, seconds)
    tables = write_presentations(folder / "played.csv", sounds), write_spikes(folder / "spikes.csv", spikes)
    return (*tables, "--stimuli", folder / "stimuli"), sounds, spikes


@pytest.fixture
def small(tmp_path):
    """Analyses rows of presentations of sounds that last 2 s, and spikes by unit."""

    def analyse(rows, spikes, *options, files=("a_forward", "a_both-reversed")):
        shutil.rmtree(folder := tmp_path / "stimuli", ignore_errors=True)
        folder.mkdir()
        for name in files:
            soundfile.write(folder / f"{name}.wav", np.zeros(16_000), 8_000)
        header = ["stimulus", "onset_s", "outcome", "offset_s"][: max(map(len, rows), default=2)]
        table = write_table(tmp_path / "played.csv", header, rows)
        arrays = {name: np.array(times_s, float) for name, times_s in spikes.items()}
        return results(table, write_spikes(tmp_path / "spikes.csv", arrays), "--stimuli", folder, *options)

    return analyse


def steady(start_s, end_s):
    """20 spikes a second, none of them on the edge of a window."""
    return np.arange(start_s + 0.025, end_s, 0.05)


@pytest.mark.slow
def test_planted_tuning_is_recovered_whatever_the_other_units(played, tmp_path):
    arguments, _, spikes = played
    found = results(*arguments, "--csv", tmp_path / "units.csv")
    units = found["units"]
    assert (found["presentations"], found["left_out"]) == (48, {})
    assert {name for name, unit in units.items() if unit["selective"]} == {"selective", "locked", NAME}
    d_prime = units["selective"]["d_prime"]
    assert list(d_prime) == ["syllables-reversed", "order-reversed", "both-reversed"]
    assert (
        d_prime["both-reversed"]
        > d_prime["order-reversed"]
        > 2
        > -2
        > units["auditory"]["d_prime"]["both-reversed"]
    )
    forward = {name: unit["stimuli"]["forward"] for name, unit in units.items()}
    assert forward["selective"]["response_hz"] == pytest.approx(20, abs=2)
    assert forward["locked"]["timing"]["z"] > 20 > 3 > forward["untuned"]["timing"]["z"]
    history = forward[NAME]["history"]
    assert history["r_squared"] > 0.85 and history["p"] < 0.001 < forward["selective"]["history"]["p"]
    assert [history["weights_hz"][label] for label in "ce"] == pytest.approx([30, 60], rel=0.25)

    with (tmp_path / "units.csv").open(encoding="utf-8") as file:
        rows = {(row["unit"], row["stimulus"]): row for row in csv.DictReader(file)}
    assert float(rows["selective", "both-reversed"]["d_prime"]) == pytest.approx(d_prime["both-reversed"])
    assert float(rows[f"'{NAME}", "forward"]["weight_hz_e"]) == pytest.approx(history["weights_hz"]["e"])

    alone = arguments[0], write_spikes(tmp_path / "one.csv", {"x": spikes["untuned"]}), *arguments[2:]
    run(*alone, "--csv", tmp_path / "alone.csv")
    run(*alone, "--csv", tmp_path / "other-seed.csv", "--seed", 1)
    lines = {
        name: (tmp_path / f"{name}.csv").read_text("utf-8").splitlines()
        for name in ("units", "alone", "other-seed")
    }
    assert (
        [line.replace("untuned", "x") for line in lines["units"][-4:]]
        == lines["alone"][1:]
        != lines["other-seed"][1:]
    )


def test_rates_are_counted_in_the_windows_of_the_thesis(small):
    outside, before, evoked, after = [-1.01, 2.11, 3.59, 4.61], [-0.99], [0.01, 1, 2.09], [3.61, 4.59]
    times_s = [onset_s + time_s for onset_s in (10, 20) for time_s in outside + before + evoked + after]
    rows = [("forward", 10), ("a_forward", 20), ("a_both-reversed.wav", 30), ("A_Both-Reversed", 40)]
    units = small(rows, {"u": times_s, "silent": [1, 50]})["units"]
    own = units["u"]["stimuli"]["a_forward"]
    assert [own["evoked_hz"], own["spontaneous_hz"]] == pytest.approx([3 / 2.1, 3 / 2])
    assert own["response_hz"] == pytest.approx(3 / 2.1 - 3 / 2)
    assert (units["u"]["selective"], own["history"]) == (False, None)
    assert (units["silent"]["selective"], units["silent"]["d_prime"]) == (False, {"a_both-reversed": None})


def test_a_name_matches_its_file_however_its_accents_are_spelt(small):
    assert small([("caf\xe9", 10)], {"u": [1, 20]}, files=["cafe\u0301"])["presentations"] == 1


def test_responses_that_never_vary_can_be_selective(small):
    rows = [("forward", 10), ("forward", 20), ("both-reversed", 30), ("both-reversed", 40)]
    assert small(rows, {"u": [1, 10.5, 20.5, 50]})["units"]["u"]["selective"] is True


def test_windows_keep_clear_of_other_sounds_and_of_time_that_was_not_recorded(small):
    rows = [("forward", onset_s, "played", "") for onset_s in (1, 5.5, 9.2, 12, 20, 34, 45, 47.05, 58, 60.5)]
    rows += [("forward", 24, "interrupted", 24.5), ("forward", "", "failed", "")]
    # Each sound doubles the rate. The recording runs from 5 to 30 s and from 40 to 60.3 s.
    evoked = [steady(onset_s, onset_s + 2.1) for onset_s in (5.5, 9.2, 12, 20, 45, 47.05, 58)]
    times_s = np.concatenate([steady(5, 30), steady(40, 60.3), steady(24, 24.6), *evoked])
    found = small(rows, dict.fromkeys("abc", times_s))
    left_out = {"interrupted": 1, "failed": 1, "outside the recording": 3, "too close to another": 2}
    assert (found["presentations"], found["left_out"]) == (5, left_out)
    own = found["units"]["a"]["stimuli"]["forward"]
    assert [own["evoked_hz"], own["spontaneous_hz"]] == pytest.approx([40, 20], rel=0.02)
    assert "5 presentation(s) were cut short" in found["notes"][0]


def test_a_silence_that_the_tuning_explains_is_not_a_pause(small):
    """The units fire only during forward, which fills most of the time."""
    rows = [("both-reversed" if n in (5, 6, 12, 13) else "forward", 1 + 3 * n) for n in range(20)]
    times_s = np.concatenate([steady(t, t + 2) for name, t in rows if name == "forward"])
    found = small(rows, dict.fromkeys("abcd", times_s))
    assert (found["presentations"], found["units"]["a"]["selective"]) == (20, True)


def test_a_pause_is_found_even_if_it_fills_most_of_the_time(small):
    rows = [("forward", 5 + 10 * number) for number in range(30)]
    with pytest.raises(SongboxError, match="only 4 of 30 presentations"):
        small(rows, {"u": np.append(steady(0, 20), steady(280, 300))})


def test_the_end_of_a_response_is_not_the_next_spontaneous_rate(small):
    rows = [("both-reversed", 10), ("forward", 13)]
    assert small(rows, {"u": [1, 12.4, 12.6, 30]})["units"]["u"]["stimuli"]["forward"][
        "spontaneous_hz"
    ] == pytest.approx(1 / 1.5)


def test_a_short_gap_counts_once_for_each_stimulus(small):
    """The window after the first sound, from 13.6 s, lies within the window before the second."""
    rows, spikes = [("forward", 10), ("forward", 14.2)], {"u": [1, 13.7, 14.1, 30]}
    own = small(rows, spikes)["units"]["u"]["stimuli"]["forward"]
    assert own["spontaneous_hz"] == pytest.approx(1 / 1.3)


def test_each_song_is_compared_with_its_own_reversals(small):
    files = ["a_forward", "a_both-reversed", "b_forward", "b_both-reversed", "noise"]
    rows = [(name, 10 * number) for number, name in enumerate(files * 2, 1)]
    spikes = {"u": [1, 30.5, 30.6, 80.5, 80.6, 120]}
    found = small(rows, spikes, files=files)
    assert found["references"] == {"a_both-reversed": "a_forward", "b_both-reversed": "b_forward"}
    assert (found["units"]["u"]["selective"], found["units"]["u"]["selective_for"]) == (True, ["b_forward"])
    found = small(rows, spikes, "--reference", "a_forward", files=files)
    assert (found["units"]["u"]["selective"], list(found["units"]["u"]["d_prime"])) == (False, files[1:])
    with pytest.raises(SongboxError, match="'forward' may be any of"):
        small([("forward", 10)], spikes, files=files)


ROWS = [("forward", 10.5 + 6 * number) for number in range(6)]


@pytest.mark.parametrize(
    ("rows", "times_s", "message"),
    [
        (ROWS, steady(0, 50) + 1.8e9, "only 0 of 6 presentations lie within the recording"),
        (ROWS, steady(0, 20), "only 2 of 6"),
        ([(name, 1000 * onset_s) for name, onset_s in ROWS], steady(0, 50), "only 0 of 6"),
        (ROWS, 1000.01 * steady(0, 50), "milliseconds or samples"),
        (ROWS, np.arange(0, 900), "milliseconds or samples"),
        ([(name, onset_s / 60) for name, onset_s in ROWS], steady(0, 50), "6 of 6 presentations overlap"),
        ([("forward", 10, "played", 13)], steady(0, 50), "lasts 3.000 s, but .*a_forward.wav lasts 2.000"),
        ([("forward", 10, "interrupted")], steady(0, 50), "no presentation whose outcome is `played`"),
        ([("forward", "")], steady(0, 50), "onset_s is empty"),
        ([("reversed", 10)], steady(0, 50), "'reversed' is not among a_both-reversed, a_forward"),
        (
            [("forward", 3 * number) for number in range(5001)],
            steady(0, 50),
            "5,000 with 250,000 are the most",
        ),
        ([], steady(0, 50), "has no presentation"),
        (ROWS, [], "holds no spikes"),
    ],
)
def test_tables_that_do_not_belong_together_are_refused(small, rows, times_s, message):
    with pytest.raises(SongboxError, match=message):
        small(rows, {"u": times_s})


def test_a_unit_is_analysed_only_where_it_was_observed(played):
    (table, path, _, folder), sounds, spikes = played
    units = [
        Unit("whole", spikes["locked"]),
        Unit("lost", spikes["locked"], None, np.array([[0, sounds[8][1]]])),
    ]
    found = analyse_heard(read_presentations(table, folder), path, units, None, 0.2, seed=0)
    assert [sum(own.trials for own in unit.stimuli.values()) for unit in found.units.values()] == [48, 8]
    assert "1 unit(s) were recorded during only some of the presentations." in found.notes


def test_one_song_s_stimuli_are_shown_by_their_kind(played, tmp_path):
    (_, spikes, _, folder), sounds, _ = played
    rows = [(next(folder.glob(f"*_{kind}.wav")).stem, onset_s) for kind, onset_s, _ in sounds[:4]]
    table = write_table(tmp_path / "played.csv", ["stimulus", "onset_s"], rows)
    assert "those of forward, and d\N{PRIME} is against both-reversed." in run(table, spikes, *played[0][2:])


def test_a_wrong_first_argument_is_named(played, tmp_path):
    with pytest.raises(SongboxError, match="is a folder; give a table"):
        run(tmp_path, played[0][1])
    with pytest.raises(SongboxError, match="lists no syllables"):
        run(write_syllables(tmp_path / "sung.csv", []), played[0][1])


def test_presentations_need_their_stimuli(played):
    with pytest.raises(SongboxError, match="--stimuli DIR"):
        run(*played[0][:2])


@pytest.fixture(scope="module")
def sung(tmp_path_factory):
    """One unit fires in d only if f will follow. The recording ends before the last song."""
    folder, (sounds, _) = tmp_path_factory.mktemp("sung"), neurons.sing(16)
    before_f = [t + a[0] + 0.01 for _, t, own in sounds for a, b in pairwise(own) if b[2] == "f"]
    spikes = neurons.simulate({NAME: NEURONS[NAME], "untuned": neurons.poisson()}, sounds, sounds[-1][1] + 20)
    spikes = {
        name: times_s[times_s < sounds[-1][1]]
        for name, times_s in (spikes | {"planning": np.array(before_f)}).items()
    }
    sounds[3][2][5] = (*sounds[3][2][5][:2], "?")
    return write_syllables(folder / "sung.csv", sounds), write_spikes(folder / "spikes.csv", spikes)


@pytest.mark.slow
def test_sung_song_is_analysed_by_history_syllable_and_branch(sung):
    found = results(*sung)
    units = found["units"]
    assert (found["songs"], found["left_out"]) == (15, {"outside the recording": 1})
    assert units[NAME]["history"]["p"] < 0.001 < 0.05 < units["untuned"]["history"]["p"]
    assert [units[NAME]["history"]["weights_hz"][x] for x in "ce"] == pytest.approx([30, 60], rel=0.25)
    assert max(rates := units[NAME]["syllables"], key=lambda label: rates[label]["rate_hz"]) == "e"
    after_d = units["planning"]["branches"]["d"]
    assert after_d["e"]["rate_hz"] == 0 and 7 < after_d["f"]["rate_hz"] < 12


def test_sung_song_on_another_clock_is_refused(sung, tmp_path):
    with pytest.raises(SongboxError, match="only 0 of 16 songs lie within the recording"):
        run(sung[0], write_spikes(tmp_path / "spikes.csv", {"u": steady(0, 50) + 1.8e9}))


@pytest.mark.slow
def test_real_starling_units_respond_to_their_motifs(shared, tmp_path):
    """The data are timed from each playback, with 2 s before it. Here the playbacks are 14 s apart."""
    source, units = shared / "references" / "starling-spikes", {}
    shutil.copy(source / "A8.flac", tmp_path)
    with (source / "motifs.csv").open() as file:
        motifs = [
            (int(r["start"]) / 1000, int(r["stop"]) / 1000, r["motif"])
            for r in csv.DictReader(file)
            if r["song"] == "A8"
        ]
    write_table(tmp_path / "A8.csv", ["onset_s", "offset_s", "label"], motifs)
    for path in sorted(source.glob("A8.*.spikes.csv")):
        trials, times_s = np.loadtxt(path, delimiter=",", skiprows=1).T
        rows = [("A8", 2 + 14 * trial) for trial in np.unique(trials)]
        table = write_table(tmp_path / "played.csv", ["stimulus", "onset_s"], rows)
        spikes = write_spikes(tmp_path / "spikes.csv", {path.name[3:7]: 2 + 14 * trials + times_s})
        units |= results(table, spikes, "--stimuli", tmp_path)["units"]
    responses = [unit["stimuli"]["A8"] for unit in units.values()]
    assert [(unit["selective"], unit["d_prime"]) for unit in units.values()] == [(None, {})] * 2
    assert [own["trials"] for own in responses] == [5, 10]
    # These come from numpy's corrcoef, on trials that were smoothed at every millisecond.
    assert [own["timing"]["correlation"] for own in responses] == pytest.approx([0.8072, 0.0206], abs=1e-4)
    assert [(own["timing"]["p"] < 0.01, own["p"] < 0.05) for own in responses] == [
        (True, True),
        (True, False),
    ]
    assert list(responses[0]["history"]["weights_hz"]) == ["bg", "bh", "bi", "bj", "bk"]


@pytest.mark.slow
def test_the_reports_show_each_unit_in_a_browser(played, sung, chromium, tmp_path):  # noqa: F811
    assert "3 of 5 unit(s) are selective" in run(*played[0], "--out", tmp_path / "played.html")
    run(*sung, "--out", tmp_path / "sung.html")
    with open_tab(chromium) as (page, faults):
        page.set_content((tmp_path / "played.html").read_text(encoding="utf-8"))
        shown = page.locator("section")
        assert shown.locator("h3").inner_text().startswith(f"Unit {NAME}")
        assert shown.locator("b").all_inner_texts() == [*neurons.STIMULUS_KINDS]
        page.get_by_role("button", name="Timing z").click()
        assert page.locator(".listing a").all_inner_texts()[:2] == ["locked", NAME]
        page.keyboard.press("ArrowLeft")
        assert shown.get_attribute("data-name") == "locked"
        page.get_by_role("link", name="untuned").click()
        page.locator("section[data-name=untuned]").wait_for()
        with page.expect_download():
            (link := shown.get_by_text("Save as SVG").first).click()
        saved = ElementTree.fromstring(unquote(link.get_attribute("href").partition(",")[2]))
        assert len(saved.findall(".//{*}image")) == 2 and "kHz" in saved.itertext()

        page.goto("about:blank")
        page.set_content((tmp_path / "sung.html").read_text(encoding="utf-8"))
        assert {*"abcdefg", "After d"} <= set(shown.locator("b").all_inner_texts())
    assert not faults
