import json
import tomllib

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab_files import run
from rig import ROOT

from songbox.config import Box, Config, load_config
from songbox.errors import SongboxError

BOX = '[[box]]\nname = "box1"\nbird = "b"\nmodel = "m"\ndevice = "card"\nchannel = 1\n'
TARGET = BOX + '[[box.target]]\nname = "t"\npattern = "d e"\n'
NOISE = TARGET + 'play = "noise"\noutput_channel = 1\n'


def load(folder, text):
    (folder / "rig.toml").write_text(text, encoding="utf-8")
    return load_config(folder / "rig.toml")


def test_defaults_are_loopback_and_paths_count_from_the_file(tmp_path):
    config = load(tmp_path, "\ufeff" + BOX)
    assert (config.publish, config.http) == ("tcp://127.0.0.1:5556", "127.0.0.1:9556")
    assert (config.state_dir, config.box[0].model) == (str(tmp_path / "state"), str(tmp_path / "m"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "`box` is missing; give a [[box]] table"),
        ("box = [1]", "`box` is not valid; give a [[box]] table"),
        (BOX.replace("[[box]]", "[box]"), "`box` is not valid; give a [[box]] table"),
        (BOX.replace("channel", "chanel"), "[[box]] 1: unknown key 'chanel'; did you mean `channel`?"),
        (BOX + 'http = "x"', "`http` is not a key of a box; move it above"),
        (BOX.replace("= 1", "= 0"), "[[box]] 1: `channel` is not valid; give the input's number, from 1"),
        (BOX.replace("= 1", '= "1"'), "from 1, without quotes"),
        (BOX.replace("channel = 1", ""), "`channel` is missing"),
        (BOX.replace('bird = "b"', ""), "[[box]] 1: `bird` is missing"),
        (BOX.replace('"card"', "3"), "`device` is not valid; give a card's name"),
        (BOX.replace('"card"', '"3"'), "card numbers change"),
        (BOX.replace('"card"', '"OCTA (hw:1,0)"'), "card numbers change"),
        (BOX + 'lights = "7-9"', "[[box]] 1 (box1): `lights`: '7-9' is not a clear span"),
        ("keep_song_days = 0\n" + BOX, "`keep_song_days` is not valid"),
        ("allowed_keys = [1]\n" + BOX, "`allowed_keys` is not valid"),
        ('publish = "tcp://*:5556"\n' + BOX, "give `secret_key` and `allowed_keys`"),
        ('publish = "tcp://127.example:5556"\n' + BOX, "give `secret_key` and `allowed_keys`"),
        ('secret_key = "rig.key_secret"\n' + BOX, "go together"),
        ('http = "0.0.0.0:9556"\n' + BOX, "set `public_http = true`"),
        (BOX.replace("box1", "a/b"), "`name` is not valid"),
        (BOX.replace("box1", "a\\n"), "`name` is not valid"),
        (BOX.replace('"m"', '"C:\\new\\bird"'), "in single quotes"),
        (BOX.replace('"m"', '"C:\\Users"'), "line 4"),
        (BOX + 'file = "f"', "either `device` with `channel`, or `file`"),
        (BOX + "loop = true", "`loop` is only for a `file`"),
        (BOX + BOX, "[[box]] 2 (box1): an earlier box has the same `name`"),
        (BOX + BOX.replace("box1", "box2"), "box1 already has this `device` and `channel`"),
        ('provider = "gpu"\n' + BOX, '`provider` is not valid; give "auto", "cuda" or "cpu"'),
        ("step_ms = 7\n" + BOX, "`step_ms` is not valid"),
        ('http = ":9556"\n' + BOX, "`http` is not valid"),
        ('publish = "tcp://127.0.0.1:65536"\n' + BOX, "`publish` is not valid"),
        (TARGET.replace("pattern", "patern"), "[[box]] 1: [[box.target]] 1: unknown key 'patern'; did you"),
        (TARGET.replace("[[box.target]]", "[box.target]"), "[[box]] 1: `target` is not valid; give a [[box."),
        (TARGET.replace("box.target", "target"), "give each target a [[box.target]] table below its box"),
        (TARGET + "loop = true", "`loop` is not a key of a target; move it above"),
        (TARGET.replace('model = "m"', ""), "[[box.target]] needs a `model`"),
        (TARGET + TARGET.removeprefix(BOX), "[[box.target]] 2 (t): an earlier target has the same `name`"),
        (TARGET + "catch_share = 10", "[[box.target]] 1: `catch_share` is not valid; give the share"),
        (TARGET + "pitch_above_hz = 2000", "`pitch_window_ms` is missing"),
        (TARGET + "pitch_window_ms = [8, 12]\npitch_above_hz = 600", "make it over 5.0 ms long"),
        (TARGET + "pitch_above_hz = 2.4", "`pitch_above_hz` is not valid; give a pitch in Hz"),
        (TARGET + "pitch_window_ms = [0.01, 0.03]", "`pitch_window_ms` is not valid"),
        (TARGET + "pitch_window_ms = [10, nan]", "`pitch_window_ms` is not valid"),
        (TARGET + "pitch_window_ms = [10]", "`pitch_window_ms` is not valid"),
        (TARGET + "pitch_window_ms = [8, 24]\npitch_below_hz = 300", "outside `pitch_range_hz`"),
        (TARGET + "output_channel = 1", "`play` is missing"),
        (TARGET + 'play = "noise"', "`output_channel` is missing"),
        (NOISE + "level_dbfs = 70", "`level_dbfs` is not valid; give the peak level in dB of full scale"),
        (NOISE + "level_dbfs = nan", "`level_dbfs` is not valid"),
        (NOISE + "duration_ms = 5000", "`duration_ms` is not valid"),
        (NOISE + "max_per_minute = 601", "`max_per_minute` is not valid"),
        (NOISE + 'output_device = "hw:1"', "`output_device` has a number"),
        (NOISE.replace("noise", "a.wav") + "duration_ms = 5", "`duration_ms` is not for a file"),
        (NOISE.replace("device", "file", 1), "`output_device` is missing"),
        (NOISE.replace("device", "file", 1), "`external_feedback = true` to practise"),
        (
            NOISE + NOISE.replace("box1", "box2").replace("\nchannel = 1", "\nchannel = 2"),
            "box1 already plays",
        ),
        pytest.param(BOX * 1025, "1 to 1024 boxes", id="many"),
        pytest.param("#" * 1_000_001, "too large", id="large"),
    ],
)
def test_a_bad_config_names_the_key_and_the_fix(tmp_path, text, message):
    with pytest.raises(SongboxError) as error:
        load(tmp_path, text)
    assert str(error.value).startswith(f"{tmp_path / 'rig.toml'}: ")
    assert message in str(error.value)


@pytest.mark.slow
@given(
    key=st.sampled_from(Box.__struct_fields__ + Config.__struct_fields__) | st.text(),
    value=st.text() | st.integers() | st.booleans() | st.lists(st.integers()) | st.just("~nobody-at-all/x"),
    in_box=st.booleans(),
)
def test_any_value_is_accepted_or_explained(tmp_path_factory, key, value, in_box):
    line = f"{json.dumps(key)} = {json.dumps(value)}\n"
    others = "".join(other for other in BOX.splitlines(keepends=True) if not other.startswith(f"{key} ="))
    try:
        config = load(tmp_path_factory.mktemp("config"), others + line if in_box else line + others)
    except SongboxError as error:
        assert "; " in str(error) or "give " in str(error)
    else:
        taken = getattr(config.box[0] if in_box else config, key)
        assert str(value).rpartition("/")[2] in str(list(taken) if isinstance(taken, tuple) else taken)


def test_init_writes_a_valid_config_and_never_overwrites(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "songbox.toml"
    assert run(capsys, "init")[0] == 0
    assert load_config(path).box[0].name == "box1"
    jsonschema.validate(
        tomllib.loads(path.read_text()), json.loads((ROOT / "schemas/config.json").read_text())
    )
    path.write_text("mine")
    assert run(capsys, "init")[0] == 1
    assert path.read_text() == "mine"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('publish = "ipc://events"\n' + BOX, "`publish` cannot be ipc:// on Windows"),
        (BOX + BOX.replace("1", "2").replace('"b"', '"B"'), "`bird` would share a folder with b"),
    ],
)
def test_what_only_windows_cannot_do_is_refused_there(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr("sys.platform", "linux")
    load(tmp_path, text)
    monkeypatch.setattr("sys.platform", "win32")
    with pytest.raises(SongboxError, match=message):
        load(tmp_path, text)
