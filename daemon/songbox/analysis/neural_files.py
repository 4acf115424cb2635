"""What `songbox align` and `songbox spikes` share in reading a neural recorder's or a sorter's files."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from songbox.errors import SongboxError
from songbox.recordings.notices import file_errors

# Names for a column of times, the likelier first.
SECONDS_COLUMNS = ("time_s", "spike_time_s", "spike_times_s", "times_s", "time_sec", "seconds")
UNITLESS_COLUMNS = ("spike_time", "spike_times", "time", "times", "timestamp", "timestamps")


def read_npy(path: Path) -> NDArray[Any]:
    """One list of numbers, which stays on the disk. MATLAB saves it as a column."""
    try:
        with file_errors(path):
            array: NDArray[Any] = np.atleast_1d(np.squeeze(np.lib.format.open_memmap(path, "r")))
    except SongboxError:
        raise
    except Exception as error:  # numpy's parser of the header raises errors of several kinds.
        raise SongboxError(f"{path}: is not a whole .npy file of numbers ({error})") from error
    if array.ndim != 1 or array.dtype.kind not in "iuf":
        raise SongboxError(f"{path}: must hold one list of numbers, and has {array.dtype} of {array.shape}")
    return array
