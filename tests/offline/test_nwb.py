"""`export --nwb`, read back with pynwb and compared with the database."""

import sqlite3
import sys
from contextlib import closing, contextmanager
from datetime import datetime

import numpy as np
import pytest
import soundfile
from lab_files import run
from rig import ROOT, stored
from saved_recordings import BOX, remove_chunk, save, stream
from systems import require_linux

from songbox import events
from songbox.acoustics.measures import Measures
from songbox.errors import SongboxError
from songbox.offline.nwb import run as nwb_run
from songbox.offline.nwb import subject, tables
from songbox.offline.nwb.gaps import read_gaps
from songbox.song import Syllable
from songbox.store.database import records
from songbox.store.database.losses import Loss
from songbox.store.database.measures import MeasuredSound, SyllableMeasures
from songbox.store.song.writer import SongWriter
from songbox.support.times import format_time

pynwb = pytest.importorskip("pynwb")
slow = pytest.mark.slow

START, RATE = 1_700_000_000, 32_000
OWN = 1, "box1", "bird", "run"
DETAILS = ["--species", "Lonchura striata", "--sex", "male", "--age", "120 days"]


def span(onset_s, length_s=0.05):
    samples = round(onset_s * RATE), round((onset_s + length_s) * RATE)
    return *samples, *(START + sample / RATE for sample in samples)


def status(serial, time_s, state="listening", box="box1", sounds_like=None, since_s=None, run="run"):
    head = 1, box, "bird", run, serial, serial, state, "", START + time_s, round(time_s * RATE), 0
    return events.StatusEvent(*head, {}, sounds_like, None, None, None, since_s and START + since_s)


def rendition(kind, serial, onset_s, **fields):
    onset, decided, onset_time, decided_time = span(onset_s, 0.02)
    own = {"target": "high", "label": "a", "confidence": 0.9, "pattern": "a", "early_seq": 1, "model": "m"}
    own |= {"onset_sample": onset, "decided_sample": decided, "phase": "training"}
    own |= {"onset_time": onset_time, "decided_time": decided_time}
    return kind(*OWN, serial, serial, **own, pitch_above_hz=None, pitch_below_hz=2000 + serial, **fields)


def store(state, rows):
    state.mkdir(exist_ok=True)
    with closing(records.open_for_writing(state / records.FILE_NAME)) as database:
        records.write(database, rows)
    return state


@pytest.fixture
def state(tmp_path):
    """Thirty syllables from 1 s on, of which the last two are another bird's, and one of everything else."""
    rows = [status(100, 0.01), status(101, 9, "stopped")]
    for serial in range(10, 40):
        label, fields = "=鳥" if serial % 2 else "a", {"masked": serial == 13, "wrong_bird": serial >= 38}
        rows.append(events.SyllableEvent(*OWN, serial, serial, label, 0.9, *span(serial / 10), "m", **fields))
        if serial != 13:
            rows.append(SyllableMeasures("run", serial, Measures(*(serial + np.arange(8) / 8).tolist())))
    played = {"pitch_hz": 1900.0, "catch": False, "outcome": "played", "played_sample": round(1.23 * RATE)}
    rows += [
        events.SyllableEvent(1, "box2", "other", "run", 1, 1, "z", 0.9, *span(2), "m"),
        events.BoutEvent(*OWN, 1, 50, ["a", "=鳥"], *span(1, 2.75), "m", [1], trial="feedback"),
        rendition(events.TriggerEvent, 51, 1.2, **played),
        rendition(events.EscapeEvent, 52, 1.1, pitch_hz=None),
        events.PresentationEvent(
            *OWN, 1, 53, "set", "forward", *span(5, 1), "played", True, "", 1, 2, 0, -3.0
        ),
        events.PulseEvent(*OWN, 1, 54, "received", 16_000.25, START + 0.5, True),
        MeasuredSound(*OWN[1:], 1, *span(7), Measures(pitch_hz=700.0)),
        Loss("box1", "bird", "audio", START + 4.2, START + 4.5, "the card lost audio"),
        Loss("box2", "other", "audio", START + 1, START + 2, "the card lost audio"),
    ]
    state = store(tmp_path / "state", rows)
    save(state, "run", 7, 2 * RATE, origin=START)
    save(state, "run", 2 * RATE, 140_000, origin=START, extra_channels=(5, 3))
    return state


def export(capfd, state, *options):
    return run(capfd, "export", state, "--bird", "bird", "--nwb", state.parent / "bird.nwb", *options)


@contextmanager
def exported(capfd, state, *options):
    status, _, err = export(capfd, state, *options)
    assert status == 0, err
    with pynwb.NWBHDF5IO(state.parent / "bird.nwb") as io:
        yield io.read()


@slow
def test_the_file_has_what_the_database_and_the_recordings_have(state, capfd, monkeypatch):
    from nwbinspector import Importance, inspect_nwbfile

    monkeypatch.setattr(tables, "PAGE_ROWS", 9)
    with exported(capfd, state, *DETAILS, "--audio") as file:
        mildest = Importance.BEST_PRACTICE_VIOLATION
        assert not list(inspect_nwbfile(state.parent / "bird.nwb", importance_threshold=mildest))
        assert file.session_start_time.timestamp() == START
        bird = file.subject
        assert (bird.subject_id, bird.species, bird.sex, bird.age) == (
            "bird",
            "Lonchura striata",
            "M",
            "P120D",
        )
        assert {file.experimenter, file.lab, file.institution, bird.date_of_birth} == {None}

        found = {name: table.to_dataframe().to_dict("records") for name, table in file.intervals.items()}
        for name in ("syllables", "sounds", "bouts", "presentations"):
            rows = [row for row in stored(state.parent, name) if row["bird"] == "bird"]
            for row, own in zip([row for row in rows if not row.get("wrong_bird")], found[name], strict=True):
                assert (own["start_time"], own["stop_time"]) == (
                    row["onset_time"] - START,
                    row["offset_time"] - START,
                )
                for column in own.keys() & row.keys():
                    is_unknown = own[column] == "" or own[column] != own[column]
                    assert is_unknown if row[column] is None else own[column] == row[column], column
        assert len(found["syllables"]) == 28 and set(Measures._fields) < found["syllables"][0].keys()

        trials = file.trials.to_dataframe()
        assert trials[["outcome", "phase", "pitch_below_hz"]].to_numpy().tolist() == [
            ["escape", "training", 2052],
            ["played", "training", 2051],
        ]
        times = trials[["start_time", "stop_time", "played_time"]].to_numpy()
        assert times == pytest.approx(
            np.array([[1.1, 1.12, np.nan], [1.2, 1.22, 1.23]]), abs=1e-6, nan_ok=True
        )
        assert [(row["start_time"], row["pulse_sample"]) for row in found["sync_pulses"]] == [
            (0.5, 16_000.25)
        ]
        ((start, stop, *cause),) = file.invalid_times.to_dataframe().to_numpy()
        assert (start, stop, cause) == (pytest.approx(4.2), 4.5, ["audio", "the card lost audio", "box1"])

        for row in found["syllables"]:
            series, first = file.acquisition[row["recording"]], row["recording_onset_sample"]
            audio = series.data[first : row["recording_offset_sample"]]
            assert np.array_equal(audio, stream(row["onset_sample"], row["offset_sample"]))
            assert series.starting_time + first / series.rate == pytest.approx(row["start_time"], abs=1e-6)
        extra = file.acquisition[f"{series.name}_extra_channels"]
        assert np.array_equal(extra.data[:].T, [stream(2 * RATE, 140_000, channel) for channel in (5, 3)])
        assert "inputs 5, 3" in extra.description and extra.data.compression and len(file.acquisition) == 3
        assert (found["sounds"][0]["recording"], found["sounds"][0]["recording_onset_sample"]) == ("", -1)


@slow
def test_a_range_and_the_labs_details_are_kept_to(state, capfd):
    options = ["--since", START + 2.5, "--until", START + 4.3, "--audio", *DETAILS[:4]]
    options += ["--date-of-birth", "2023-05-01", "--lab", "Song lab", "--experimenter", "Ito, A"]
    with exported(capfd, state, *options) as file:
        assert file.session_start_time.timestamp() == START + 2
        assert file.intervals.keys() == {"syllables", "invalid_times"} and len(file.acquisition) == 2
        assert file.intervals["syllables"]["start_time"][:] == pytest.approx(np.arange(5, 18) / 10, abs=1e-6)
        assert file.invalid_times["stop_time"][:] == pytest.approx([2.3])
        assert (file.lab, file.experimenter, file.subject.age) == ("Song lab", ("Ito, A",), None)
        assert file.subject.date_of_birth == datetime(2023, 5, 1).astimezone()


@slow
def test_a_recording_that_is_still_being_written_is_warned_of(state, capfd, caplog):
    with closing(SongWriter(state, None)) as writer:
        writer.open_recording(BOX, "", START + 6, START + 6).add(stream(0, RATE))
    assert export(capfd, state, *DETAILS, "--audio", "--until", START + 5)[0] == 0 and not caplog.text
    assert export(capfd, state, *DETAILS, "--audio", "--overwrite")[0] == 0
    assert f"audio from {format_time(START + 6)} on is left out" in caplog.text


@slow
@pytest.mark.parametrize("version", [1, 2])
def test_what_the_first_releases_stored_is_exported_and_left_alone(tmp_path, capfd, version):
    (state := tmp_path / "state").mkdir()
    with closing(sqlite3.connect(path := state / records.FILE_NAME)) as database, database:
        database.executescript((ROOT / "tests/store/database/schema_1.sql").read_text())
        row = *OWN[1:], 1, 1, "gap", "overflow", START + 1, RATE, RATE // 2, "{}", None, None, None
        database.execute(f"INSERT INTO statuses VALUES ({', '.join('?' * len(row))})", row)
        for serial, onset_s in enumerate([0.25, 1.5, 1.75]):
            row = *OWN[1:], serial + 2, serial + 2, "a", 0.9, *span(onset_s), "m"
            database.execute(f"INSERT INTO syllables VALUES ({', '.join('?' * len(row))})", row)
        later = (ROOT / "tests/store/database/schema_2.sql").read_text() * (version - 1)
        database.executescript(f"{later} PRAGMA user_version = {version};")
    labels = [Syllable(onset - 32_011, onset - 30_411, "a", 0.9) for onset in (48_000, 56_000)]
    remove_chunk(wav := save(state, "run", 32_011, 2 * RATE, labels, origin=START))
    if version == 2:  # as an editor may save it
        soundfile.write(wav, soundfile.read(wav)[0], RATE, "FLOAT")
    before = path.read_bytes()
    with exported(capfd, state, *DETAILS, "--audio") as file:
        syllables, (series,) = file.intervals["syllables"], file.acquisition.values()
        assert np.isnan(syllables["pitch_hz"][:]).all()
        assert syllables["recording_onset_sample"][:].tolist() == [-1, 15_989, 23_989]
        assert series.starting_time == pytest.approx(32_011 / RATE, abs=1e-6)
        assert np.array_equal(series.data, stream(32_011, 2 * RATE))
        assert file.invalid_times.to_dataframe().to_numpy().tolist() == [
            [0.5, 1, "audio", "overflow", "box1"]
        ]
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "give --species, and --sex, and --age or --date-of-birth"),
        (DETAILS[2:], "bird; give --species"),
        ([*DETAILS, "--sex", "cock"], "--sex: give male, female"),
        ([*DETAILS, "--age", "120"], "a number and its unit"),
        ([*DETAILS, "--date-of-birth", "03/04/2023"], "--date-of-birth: '03/04/2023' is not a clear date"),
        ([*DETAILS, "--date-of-birth", "2024-01-01"], "after the data begins"),
        ([*DETAILS, "--since", "2024-01-01"], "has nothing of 'bird' in that time"),
        ([*DETAILS, "--bird", "Bird"], "its birds are"),
        ([*DETAILS, "--what", "bouts"], "no --what"),
        ([*DETAILS, "--nwb", "songbox.toml"], "ends in .nwb"),
        ([*DETAILS, "--nwb", "no such folder/a.nwb"], "no such folder: is not a folder"),
    ],
)
def test_what_is_missing_or_wrong_is_named_and_no_file_is_left(state, capfd, options, message):
    status, _, err = export(capfd, state, *options)
    assert status == 1 and message in err
    assert list(state.parent.iterdir()) == [state]


@slow
def test_a_file_is_replaced_only_when_asked_and_only_by_a_whole_one(state, capfd):
    require_linux("the size of files is limited")
    import resource

    (path := state.parent / "bird.nwb").write_text("mine")
    assert "or --overwrite" in export(capfd, state, *DETAILS)[2]
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, usual[1]))  # as on a full disk
    try:
        status, _, err = export(capfd, state, *DETAILS, "--overwrite")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert (status, err) == (1, f"songbox: {path}: File too large")
    assert path.read_text() == "mine" and set(state.parent.iterdir()) == {state, path}


@slow
def test_a_terminal_is_asked_for_what_is_missing_until_it_is_clear(state, capfd, monkeypatch):
    answers = iter(["x", "f", "2 years"])
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr("typer.prompt", lambda *_, **__: next(answers))
    (state.parent / "bird.nwb").write_text("earlier")
    with exported(capfd, state, *DETAILS[:2], "--overwrite") as file:
        assert (file.subject.sex, file.subject.age, len(file.acquisition)) == ("F", "P2Y", 0)


def test_the_limits_and_a_missing_extra_are_explained(state, capfd, monkeypatch):
    monkeypatch.setattr(nwb_run, "MAX_RECORDINGS", 1)
    assert "has 2 recordings" in export(capfd, state, *DETAILS, "--audio")[2]
    store(state, [status(200, 400 * 86_400)])
    assert "365 days at most" in export(capfd, state, *DETAILS)[2]
    assert "only for --nwb" in run(capfd, "export", state, "--audio")[2]
    monkeypatch.setitem(sys.modules, "pynwb", None)
    assert "`nwb` extra" in export(capfd, state, *DETAILS)[2]


def test_ages_as_people_write_them():
    ages = {"120 days": "P120D", "45dph": "P45D", "1.5 Years": "P1.5Y", "3 months": "P3M", "p90d/": "P90D/"}
    assert {text: subject.parse_age(text) for text in ages} == ages
    for text in ("3m", "P", "adult", "/"):
        with pytest.raises(SongboxError):
            subject.parse_age(text)


def test_gaps_are_the_losses_the_stops_and_the_visits_without_overlap(tmp_path):
    rows = [status(1, 0), status(2, 1, box="box2"), status(3, 2, "stopped", "box2")]
    rows += [status(4, 5, "stopped"), status(5, 5)]  # for a new model
    rows += [status(6, 12, sounds_like="other", since_s=10), status(7, 16)]
    rows += [  # The alert ends a little after the own bird has begun to sing.
        events.SyllableEvent(*OWN, at, at, "a", 0.9, *span(at), "m", wrong_bird=at < 15)
        for at in (11, 13, 15)
    ]
    rows += [status(8, 20, "stopped"), status(1, 30, run="next")]
    rows += [
        Loss(None, None, "records", 0, START + 3, "damage"),
        Loss("box1", "bird", "song", START + 14, START + 17, "full"),
    ]
    with records.reading(store(tmp_path, rows) / records.FILE_NAME) as database:
        gaps = read_gaps(database, "bird", START + 1, START + 25)
    assert [(start - START, end - START, what) for start, end, what, *_ in gaps] == [
        (1, 3, "records"),
        (10, 14, "wrong_bird"),
        (14, 15, "wrong_bird; song"),
        (15, 17, "song"),
        (20, 25, "stopped"),
    ]
