"""Opens a card's PortAudio stream."""

from typing import Any, NamedTuple

from songbox.capture.devices import Device, portaudio
from songbox.errors import SongboxError

_STREAMS: list[object] = []


class StreamFormat(NamedTuple):
    """With both inputs and outputs, it is a duplex stream."""

    device: Device
    rate: int
    inputs: int
    outputs: int


def open_stream(form: StreamFormat, **options: Any) -> Any:
    """The options are PortAudio's."""
    sounddevice, (device, rate, inputs, outputs) = portaudio(), form
    channels: int | tuple[int, int]
    if inputs and outputs:
        kind, channels = sounddevice.Stream, (inputs, outputs)
    else:
        kind, channels = sounddevice.InputStream if inputs else sounddevice.OutputStream, inputs or outputs
    try:
        # Dither would put a hiss into every box.
        stream = kind(
            rate, device=device.number, channels=channels, dtype="float32", dither_off=True, **options
        )
    except sounddevice.PortAudioError as error:
        raise SongboxError(f"cannot open {device.name!r}: {error}; is another program using it?") from error
    # Kept for good, as closing can hang once a card is gone. The end of the process frees it.
    _STREAMS.append(stream)
    return stream
