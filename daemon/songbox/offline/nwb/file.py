"""Writes the NWB file. pynwb lays it out, and h5py then fills it piece by piece, in bounded memory."""

import uuid
from collections.abc import Iterable
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import soundfile
from hdmf.common import ElementIdentifiers, VectorData
from pynwb import NWBHDF5IO, H5DataIO, NWBFile, TimeSeries
from pynwb.epoch import TimeIntervals
from pynwb.file import Subject

from songbox.errors import SongboxError
from songbox.offline.nwb.hdf5 import open_hdf5
from songbox.offline.nwb.subject import SubjectDetails
from songbox.offline.nwb.tables import COLUMNS, NwbTable, Page
from songbox.song import SAMPLE_RATE
from songbox.store.song.buffers import to_pcm
from songbox.store.song.saved import SavedRecording
from songbox.store.song.unfinished import FULL_SCALE

CHUNK_ROWS = 4096
CHUNK_SAMPLES = 1 << 16
EXTRA_SUFFIX = "_extra_channels"
_TEMPLATE = "template"
_COMPRESSION: dict[str, Any] = {"compression": "gzip", "compression_opts": 1, "shuffle": True}
_TIMES = {"start_time": (float, "The start, in seconds."), "stop_time": (float, "The end, in seconds.")}
_DTYPES: dict[type, Any] = {str: h5py.string_dtype(), int: np.int64, float: np.float64, bool: np.bool_}
_UNKNOWN = {str: "", int: -1, float: np.nan, bool: False}


class Session(NamedTuple):
    """Times in the file count from `start_time`, which is in whole Unix seconds."""

    bird: str
    details: SubjectDetails
    start_time: int


def lay_out(path: Path, session: Session, tables: Iterable[NwbTable], with_audio: bool) -> None:
    bird, details, start_time = session
    subject = Subject(
        subject_id=bird,
        species=details.species,
        sex=details.sex,
        age=details.age,
        date_of_birth=details.date_of_birth,
    )
    file = NWBFile(
        session_description=f"The song of {bird}, as songbox recorded it and its models labelled it.",
        identifier=str(uuid.uuid4()),
        session_start_time=datetime.fromtimestamp(start_time).astimezone(),
        subject=subject,
        experimenter=details.experimenters or None,
        lab=details.lab,
        institution=details.institution,
        experiment_description=details.description,
        was_generated_by=[["songbox", version("songbox")]],
    )
    for table in tables:
        if table.name in ("trials", "invalid_times"):  # NWB has a place of its own for each.
            setattr(file, table.name, _blank_table(table))
        else:
            file.add_time_intervals(_blank_table(table))
    if with_audio:  # pynwb would hold 90 kB for each recording, so it writes one series for the rest to copy.
        blank = np.zeros(1, np.int16)
        options = {"unit": "a.u.", "conversion": 1 / FULL_SCALE, "rate": float(SAMPLE_RATE)}
        file.add_acquisition(TimeSeries(name=_TEMPLATE, data=blank, **options))
    with open_hdf5(path, "w") as (opened, _), NWBHDF5IO(file=opened, mode="w") as io:
        io.write(file)


def fill_table(path: Path, table: NwbTable, pages: Iterable[Page], start_time: int) -> int:
    """Returns the number of rows."""
    count = 0
    with open_hdf5(path, "r+") as (file, check_writes):
        group = file["intervals"][table.name]
        datasets = {name: group[name] for name in ("id", *_columns(table))}
        for page in pages:
            columns = {"id": np.arange(count, count + len(page))}
            for (name, (kind, _)), cells in zip(
                _columns(table).items(), zip(*page, strict=True), strict=True
            ):
                unknown = _UNKNOWN[kind]
                values = np.array([unknown if cell is None else cell for cell in cells], _DTYPES[kind])
                columns[name] = values - start_time if name.endswith("_time") else values
            for name, values in columns.items():
                datasets[name].resize((count + len(page),))
                datasets[name][count:] = values
            count += len(page)
            check_writes()
    return count


def fill_audio(path: Path, audio: Iterable[SavedRecording], start_time: int) -> None:
    def add_series(recording: SavedRecording, suffix: str, description: str, *columns: int) -> Any:
        series = acquisition.create_group(recording.name + suffix)
        chunks = min(recording.samples, CHUNK_SAMPLES), *(1 for _ in columns)
        data = series.create_dataset(
            "data", (recording.samples, *columns), "<i2", chunks=chunks, **_COMPRESSION
        )
        series["starting_time"] = recording.start_time - start_time
        for part, own in attributes.items():
            series[part].attrs.update(own)
        series.attrs["object_id"] = str(uuid.uuid4())
        series.attrs["description"] = (
            f"{description} The unit is the card's full scale, which is not calibrated."
        )
        return data

    with open_hdf5(path, "r+") as (file, check_writes):
        acquisition = file["acquisition"]
        attributes = {
            part: dict(acquisition[_TEMPLATE][part].attrs) for part in (".", "data", "starting_time")
        }
        del acquisition[_TEMPLATE]
        for recording in audio:
            microphone, extra = add_series(recording, "", "The box's microphone."), None
            if recording.channels > 1:
                inputs = ", ".join(map(str, recording.extra_channels)) or "whose numbers a crash has lost"
                description = f"The same samples of the extra channels, with a column each: inputs {inputs}."
                extra = add_series(recording, EXTRA_SUFFIX, description, recording.channels - 1)
            for at, frames in _read_blocks(recording):
                microphone[at : at + len(frames)] = frames[:, 0]
                if extra is not None:
                    extra[at : at + len(frames)] = frames[:, 1:]
                check_writes()


def _read_blocks(recording: SavedRecording) -> Iterable[tuple[int, Any]]:
    try:
        with soundfile.SoundFile(recording.path) as file:
            for at in range(0, recording.samples, CHUNK_SAMPLES):
                # If an editor has saved it again as floats, libsndfile would not scale them to integers.
                yield at, to_pcm(file.read(CHUNK_SAMPLES, "float32", always_2d=True))
    except soundfile.LibsndfileError as error:
        raise SongboxError(
            f"{recording.path}: was deleted, renamed or damaged during the export; export again"
        ) from error


def _columns(table: NwbTable) -> dict[str, tuple[type, str]]:
    return _TIMES | {name: COLUMNS[name] for name in table.columns}


def _blank_table(table: NwbTable) -> Any:
    """It has one blank row, which is written over. pynwb would not list the columns of a table with none."""

    def blank(kind: type) -> Any:
        return H5DataIO(
            np.array([_UNKNOWN[kind]], _DTYPES[kind]), maxshape=(None,), chunks=(CHUNK_ROWS,), **_COMPRESSION
        )

    columns = [
        VectorData(name=name, description=description, data=blank(kind))
        for name, (kind, description) in _columns(table).items()
    ]
    ids = ElementIdentifiers(name="id", data=blank(int))
    return TimeIntervals(name=table.name, description=table.description, columns=columns, id=ids)
