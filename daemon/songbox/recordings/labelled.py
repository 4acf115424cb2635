"""A recording together with its label file."""

from dataclasses import dataclass
from pathlib import Path

from songbox.recordings.audio import AudioHeader, read_header
from songbox.recordings.formats import cached_annotations, in_seconds, merged, read_annotations, slips
from songbox.recordings.formats.channels import song_rows
from songbox.recordings.formats.rows import Annotation


@dataclass(frozen=True)
class LabelledRecording:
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
        return checked(self.labels, in_seconds(self.labels, annotation, audio.rate), self.channel, audio)


def checked(path: Path, annotation: Annotation, channel: int | None, audio: AudioHeader | None) -> Annotation:
    """Keep the rows of one channel, sort them and correct their slips. Any larger fault is an error."""
    rows = song_rows(path, annotation.rows, annotation.channels, channel, audio.channels if audio else None)
    rows, found = slips.correct(path, rows, audio.duration_s if audio else None)
    slips.warn_of(path, found)
    return annotation._replace(rows=rows, slips=found)
