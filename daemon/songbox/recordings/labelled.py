"""A recording together with its label file."""

from dataclasses import dataclass
from pathlib import Path

from songbox.errors import SongboxError
from songbox.recordings.audio import AudioHeader, read_header
from songbox.recordings.formats import cached_annotations, in_seconds, merged, read_annotations, slips
from songbox.recordings.formats.channels import rows_on_channel, song_channel
from songbox.recordings.formats.rows import Annotation


@dataclass(frozen=True)
class Labelled:
    audio: Path
    labels: Path
    entry: str | None = None
    """The recording's name in a label file that it shares with others."""
    channel: int | None = None
    """The channel that holds the song, counted from 1."""

    def read(self) -> Annotation:
        """Read the recording's rows in seconds, and check them against its audio."""
        if self.entry is None:
            annotation = merged(read_annotations(self.labels))
        else:
            annotation = cached_annotations(self.labels).get(self.entry, Annotation([]))
        audio = read_header(self.audio)
        return checked(self.labels, in_seconds(self.labels, annotation, audio.rate), self.channel or 1, audio)


def checked(path: Path, annotation: Annotation, channel: int, audio: AudioHeader | None) -> Annotation:
    """Keep the rows of one channel, sort them and correct their slips. Any larger fault is an error."""
    rows, channels = annotation.rows, annotation.channels
    if channels and (listed := {channels[row] for row, _ in rows if row in channels}):
        channel = song_channel(listed, channel, audio.channels) if audio else channel
        if all(channels.get(row, channel) != channel for row, _ in rows):  # The song would pass for silence.
            raise SongboxError(
                f"{path}, row {rows[0][0]}: by the column `channel` these labels are on channel "
                f"{min(listed)}, counted from 1, but channel {channel} is read; "
                f"give --channel {min(listed)}, or correct the column"
            )
        rows = rows_on_channel(path, rows, channels, channel)
    rows, found = slips.correct(path, rows, audio.duration_s if audio else None)
    slips.warn_of(path, found)
    return annotation._replace(rows=rows, slips=found)
