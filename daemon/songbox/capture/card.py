"""The process that owns one sound card. A card that records and plays has one duplex stream."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from songbox.capture import alsa
from songbox.capture.callbacks import CallbackStream
from songbox.capture.card_input import CardInput
from songbox.capture.devices import Device, Side, choose_format, leave_portaudio, portaudio, reopen_device
from songbox.capture.output import OutputBuffer, SoundQueue
from songbox.capture.priority import use_real_time_priority
from songbox.capture.ring import RingBuffer
from songbox.capture.streams import StreamFormat
from songbox.errors import SongboxError
from songbox.support.processes import Report

STOPPED = "the card stopped; is it plugged in?"


class CardSide(NamedTuple):
    """What is wanted of a card's inputs or outputs. `cards` names all of the config's cards on that side."""

    name: str
    highest_channel: int
    cards: Sequence[str]


class CardSettings(NamedTuple):
    """A card with targets `is_low_latency`: it hands on its audio in the shortest blocks.

    `max_delay_ms` is the strictest of the targets that play on it. With `has_sync`, a box with sync pulses
    records and plays on it, so its sounds must be counted on the input's clock.
    """

    name: str
    step_ms: int
    is_low_latency: bool
    max_delay_ms: float
    has_sync: bool
    inputs: CardSide | None
    outputs: CardSide | None
    output: OutputBuffer | None


def run_card(card: CardSettings, ring: RingBuffer, _: Report) -> None:
    """Fill the ring until the card stops or is told to. Play too, if the same stream can."""
    assert card.inputs
    header = ring.header
    form = _find_format(card.inputs, "input", header.card)
    card_input, run, sounds = CardInput(ring, form, card.step_ms), None, None
    if card.outputs and card.output:
        with suppress(SongboxError):  # playback must never cost the recording; `run_outputs` will say why
            own = _find_format(card.outputs, "output", card.output.header.card)
            if own.device.number == form.device.number:
                duplex = form._replace(outputs=own.outputs)
                queue = SoundQueue(card.output, form.rate, own.outputs)
                run, sounds = _open(duplex, card_input, queue), queue
                _announce(sounds, own.device, ring.id)
    run = run or _open(form, card_input, None)
    header.card, header.channels = form.device.make.encode(), form.device.channels
    header.is_duplex, header.inputs = bool(sounds), form.inputs
    _run(run, sounds)


def run_outputs(side: CardSide, output: OutputBuffer, _: Report) -> None:
    """Play on a card that does not record, or that could not take these outputs into its stream."""
    form = _find_format(side, "output", output.header.card)
    sounds = SoundQueue(output, form.rate, form.outputs)
    run = _open(form, None, sounds)
    _announce(sounds, form.device, 0)
    _run(run, sounds)


def _find_format(wanted: CardSide, side: Side, make: bytes) -> StreamFormat:
    device = reopen_device(*wanted, side, make)
    rate, width = choose_format(device, wanted.highest_channel, side)
    return StreamFormat(device, rate, *((width, 0) if side == "input" else (0, width)))


def _open(form: StreamFormat, card_input: CardInput | None, sounds: SoundQueue | None) -> Callable[[], None]:
    """Returns the function that runs the stream."""
    if form.device.host_api != "ALSA":
        return CallbackStream(form, card_input, sounds).run
    # Short periods cost a sound server much, and its output does not need the same as its input.
    is_relaxed = card_input and not sounds and form.device.may_be_server
    stream = alsa.open_alsa_stream(form, card_input.block_frames if card_input and is_relaxed else 0)
    if card_input:
        return partial(alsa.record_and_play, stream, card_input, sounds)
    assert sounds
    return partial(alsa.play, stream, sounds)


def _announce(sounds: SoundQueue, device: Device, ring_id: int) -> None:
    header = sounds.header
    header.card, header.card_channels, header.ring_id = device.make.encode(), device.channels, ring_id
    header.rate, header.channels = sounds.rate, sounds.channels


def _run(run: Callable[[], None], sounds: SoundQueue | None) -> None:
    if sounds:
        use_real_time_priority()
    try:
        run()
    except portaudio().PortAudioError as error:
        raise SongboxError(f"{STOPPED} ({error})") from error
    if not (sounds and sounds.header.is_stopping):
        raise SongboxError(STOPPED)
    leave_portaudio()
