"""A box gets other inputs beside its microphone, sample for sample."""

import time

import numpy as np
import pytest
import soundfile
from msgspec.structs import replace

from songbox.capture.files import FileInput, played_blocks
from songbox.capture.inputs import Inputs
from songbox.config import Box
from songbox.errors import SongboxError
from songbox.recordings.audio import read_audio

FRAMES = np.random.default_rng(0).integers(-9000, 9000, (12_345, 3), dtype=np.int16)


@pytest.fixture
def box(tmp_path):
    soundfile.write(tmp_path / "three.wav", FRAMES, 32_000)
    return Box("box1", "bird", file=str(tmp_path / "three.wav"), channel=2)


@pytest.mark.slow
def test_a_file_goes_on_without_a_break_when_its_box_takes_up_other_channels(box):
    inputs, own, third = Inputs(16), [], []
    inputs.connect(inputs.route([box], {}))
    try:
        while not inputs.are_over:
            audio, _ = inputs.read()
            if "box1" in audio:
                own.append(audio["box1"])
                third += [extra[3] for extra in inputs.extra_audio.values()]
                inputs.connect(inputs.route([replace(box, extra_channels=(3, 1))], {}))
            time.sleep(0.01)
    finally:
        inputs.close()
    assert np.array_equal(np.concatenate(own) * 32768, FRAMES[:, 1])
    assert np.array_equal(np.concatenate(third) * 32768, FRAMES[len(own[0]) :, 2])


def test_every_channel_of_a_file_is_resampled_as_it_would_be_alone(tmp_path):
    soundfile.write(path := tmp_path / "three.wav", FRAMES, 44_100)
    played = np.concatenate(list(played_blocks(FileInput(path, 3, False))), axis=1)
    assert np.array_equal(played, [read_audio(path, channel) for channel in (1, 2, 3)])


def test_an_input_that_the_file_lacks_is_refused(box):
    with pytest.raises(
        SongboxError, match=r"`extra_channels` names input 4, but .*three.wav has only inputs 1-3"
    ):
        Inputs(16).route([replace(box, extra_channels=(4,))], {})


def test_a_card_is_opened_with_the_highest_extra_input():
    routing = Inputs(16).route([Box("box1", "bird", device="card", channel=2, extra_channels=(11, 1))], {})
    assert routing.cards["card"][1].inputs.highest_channel == 11
    assert routing.extra_rows == {"box1": {11: 10, 1: 0}}
