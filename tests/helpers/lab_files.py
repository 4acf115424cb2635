"""Small recordings and label files, as labs' programs write them."""

import sys

import numpy as np
import pytest
import scipy.io
import soundfile

from songbox.cli import main
from songbox.errors import SongboxError
from songbox.song import SAMPLE_RATE


def silence(path, seconds=3, rate=SAMPLE_RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.zeros(round(seconds * rate)), rate)
    return path


def write_cbin(path, channels, rate=SAMPLE_RATE):
    """`channels` has a column for each."""
    path.write_bytes(np.round(channels * 32767).astype(">i2").tobytes())
    frames, count = channels.shape
    path.with_suffix(".rec").write_text(f"ADFREQ = {rate:.7e}\nChans = {count}\nSamples = {frames}\n")
    return path


def write_notmat(path, labels="ab", onsets=(100.0, 300.0), offsets=(200.0, 400.0), **others):
    scipy.io.savemat(path, {"labels": labels, "onsets": onsets, "offsets": offsets, **others})
    return path


def koumura(*sequences):
    """Each sequence is a wave file, a position, a length and its notes."""
    note = "<Note><Position>{}</Position><Length>{}</Length><Label>{}</Label></Note>"
    sequence = (
        "<Sequence><WaveFileName>{}</WaveFileName><Position>{}</Position><Length>{}</Length>{}</Sequence>"
    )
    body = (sequence.format(*head, "".join(note.format(*n) for n in notes)) for *head, notes in sequences)
    return f"<Sequences>{''.join(body)}</Sequences>"


def run(capsys, *arguments):
    """Runs the command in this process; gives its exit status, stdout and stderr."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(sys, "argv", ["songbox", *map(str, arguments)])
        main()
    out, err = capsys.readouterr()
    status = stop.value.code
    return (1, out, err + status) if isinstance(status, str) else (status, out, err)


def in_this_process(work, jobs):
    """Stands for `map_in_processes`, and spares the seconds that a new process needs to import torch."""
    for name, job in jobs.items():
        try:
            yield name, work(job)
        except SongboxError as error:
            yield name, error
