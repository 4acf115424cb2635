"""Regress a unit's rate in each syllable on the history traces, and test the fit against chance.

The thesis's test shuffles the rates among the syllables. That takes them to be independent and equally noisy,
which they are not: short syllables give noisier rates, and a burst or a slow drift spans several. So a fit
must also beat shifts of the spikes in time within each song, which keep all of that.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from songbox.analysis.spikes.responses import MARGIN_S
from songbox.analysis.spikes.shifts import TIE, draw_shifts, p_value, shifted_sums
from songbox.analysis.traces import Float32s, mean_traces
from songbox.errors import SongboxError
from songbox.grammar.bouts import Song
from songbox.grammar.contexts import Floats
from songbox.song import UNKNOWN

SHUFFLES = 10_000
MAX_SONGS, MAX_SYLLABLES = 5000, 250_000
SHIFT_STEPS = 64  # Each song's spikes are shifted by one of this many equal steps.
_RANK_TOLERANCE = 1e-5  # The traces are 32-bit numbers.
_VALUES_AT_ONCE = 1 << 22
_MIN_DEVIATION_HZ = 1e-3


class HistoryRegression(Struct):
    r_squared: float
    p: float
    """The larger of the two below."""
    p_shuffle: float
    p_shift: float
    intercept_hz: float
    weights_hz: dict[str, float]
    """What the rate gains for each unit of a label's trace."""


class _Intervals:
    """The recognised syllables of many songs, each until the next onset, under each shift of the spikes."""

    def __init__(self, songs: Sequence[Song], origins_s: Sequence[float]) -> None:
        edges = [np.array([*song.onsets_s, song.offsets_s[-1] + MARGIN_S]) for song in songs]
        edges = [own + origin_s for own, origin_s in zip(edges, origins_s, strict=True)]
        is_known = [label != UNKNOWN for song in songs for label in (*song.labels, UNKNOWN)]
        self._known, edges_s = np.flatnonzero(is_known), np.concatenate(edges)
        self.lengths_s = np.diff(edges_s)[self._known]
        self._song = np.repeat(np.arange(len(songs)), list(map(len, edges)))
        self._spans_s = np.array([(own[0], own[-1]) for own in edges])
        first_s, last_s = self._spans_s[self._song].T
        shifted_s = edges_s + np.arange(SHIFT_STEPS)[:, None] / SHIFT_STEPS * (last_s - first_s)
        self._wraps = shifted_s > last_s
        wrapped_s = shifted_s - self._wraps * (last_s - first_s)
        self._edges_s, self._ranks = np.unique(wrapped_s, return_inverse=True)

    def rates_hz(self, times_s: Floats) -> Floats:
        """A row for each shift, of which the first is none."""
        totals = np.diff(np.searchsorted(times_s, self._spans_s))[self._song, 0]
        # There are more edges than spikes, so it is quicker to look the spikes up among the edges.
        between = np.bincount(np.searchsorted(self._edges_s, times_s, "right"), minlength=len(self._edges_s))
        counts = np.cumsum(between)[self._ranks].reshape(self._wraps.shape) + self._wraps * totals
        rates: Floats = np.diff(counts)[:, self._known] / self.lengths_s
        return rates


def regress_heard(
    units: Sequence[Floats], song: Song, onsets_s: Floats, tau_s: float, seed: int
) -> list[HistoryRegression | None]:
    """`song` is timed from the stimulus's start. Each syllable's rate is the mean over the presentations."""
    labels = labels_of([song])
    traces, count = song_traces(song, labels, tau_s), len(onsets_s)
    basis, intervals = _basis(traces), _Intervals([song] * count, onsets_s.tolist())
    starts = _starts(count, len(traces), seed)
    rates_hz, p_shifts = [], []
    for times_s in units:
        shifted = intervals.rates_hz(times_s).reshape(SHIFT_STEPS, count, -1)
        rates_hz.append([_rates_before(times_s, onsets_s).mean(), *shifted[0].mean(axis=0)])
        centred = (shifted - shifted.mean(axis=2, keepdims=True)).astype(np.float32)
        fits = [
            _share(sums @ basis, np.vecdot(sums, sums)) for sums in shifted_sums(centred, starts, len(traces))
        ]
        p_shifts.append(p_value(np.concatenate(fits)))
    return _fit(labels, traces, np.array(rates_hz), p_shifts, seed)


def regress_sung(
    units: Sequence[Floats], songs: Sequence[Song], tau_s: float, seed: int
) -> list[HistoryRegression | None]:
    """Each rendition of a syllable is a row of its own, since no two songs are alike."""
    labels = labels_of(songs)
    by_song = [song_traces(song, labels, tau_s) for song in songs]
    traces, ends = np.concatenate(by_song), np.cumsum(list(map(len, by_song))).tolist()
    basis, intervals = _basis(traces), _Intervals(songs, [0.0] * len(songs))
    rank, onsets_s = basis.shape[1], np.array([song.onsets_s[0] for song in songs])
    starts = _starts(len(songs), rank + 2, seed)
    rates_hz, p_shifts = [], []
    for times_s in units:
        shifted = intervals.rates_hz(times_s)
        rates_hz.append(np.append(_rates_before(times_s, onsets_s), shifted[0]))
        centred = (shifted - shifted[0].mean()).astype(np.float32)
        # R² needs only these sums, to which each song adds its part under its own shift.
        parts = np.empty((SHIFT_STEPS, len(songs), rank + 2), np.float32)
        for number, rows in enumerate(map(slice, [0, *ends], ends)):
            parts[:, number, :rank] = centred[:, rows] @ basis[rows]
        parts[..., rank] = np.add.reduceat(centred, [0, *ends[:-1]], axis=1)
        parts[..., rank + 1] = np.add.reduceat(centred**2, [0, *ends[:-1]], axis=1)
        sums = np.concatenate(list(shifted_sums(parts, starts, rank + 2)))
        p_shifts.append(p_value(_share(sums[:, :rank], sums[:, -1] - sums[:, -2] ** 2 / len(traces))))
    return _fit(labels, traces, np.array(rates_hz), p_shifts, seed)


def check_size(path: Path, songs: int, syllables: int, what: str) -> None:
    if songs > MAX_SONGS or syllables > MAX_SYLLABLES:
        raise SongboxError(
            f"{path}: has {songs:,} {what} with {syllables:,} syllables, and {MAX_SONGS:,} with "
            f"{MAX_SYLLABLES:,} are the most; split the table"
        )


def can_regress(songs: Sequence[Song]) -> bool:
    """Unless some class is repeated, the traces fit any rates exactly."""
    labels = labels_of(songs)
    return sum(label != UNKNOWN for song in songs for label in song.labels) > len(labels) + 1


def song_traces(song: Song, labels: list[str], tau_s: float) -> Float32s:
    return mean_traces(song, labels, tau_s, song.offsets_s[-1] + MARGIN_S)


def labels_of(songs: Sequence[Song]) -> list[str]:
    return sorted({label for song in songs for label in song.labels} - {UNKNOWN})


def _rates_before(times_s: Floats, onsets_s: Floats) -> Floats:
    return (np.searchsorted(times_s, onsets_s) - np.searchsorted(times_s, onsets_s - MARGIN_S)) / MARGIN_S


def _starts(songs: int, length: int, seed: int) -> NDArray[np.int64]:
    """Where each draw's rows begin in a flat array of shifts by songs by `length`."""
    return (draw_shifts(SHUFFLES, songs, SHIFT_STEPS, seed) * songs + np.arange(songs)) * length


def _basis(traces: Float32s) -> Float32s:
    """Orthonormal columns that span the centred traces."""
    vectors, sizes, _ = np.linalg.svd(traces - traces.mean(axis=0, dtype=np.float64), full_matrices=False)
    return np.ascontiguousarray(vectors[:, sizes > _RANK_TOLERANCE * sizes[0]], np.float32)


def _share(projections: NDArray[Any], squares: NDArray[Any]) -> Floats:
    """R², from centred rates' projections on the basis and their sum of squares."""
    shares: Floats = np.vecdot(projections, projections) / np.maximum(squares, _MIN_DEVIATION_HZ**2)
    return shares


def _fit(
    labels: list[str], traces: Float32s, rates_hz: Floats, p_shifts: list[float], seed: int
) -> list[HistoryRegression | None]:
    """`rates_hz` has a row for each unit, which begins with the rates before the songs."""
    traces = np.pad(traces, ((rates_hz.shape[1] - len(traces), 0), (0, 0)))
    means, centred = traces.mean(axis=0, dtype=np.float64), rates_hz - rates_hz.mean(axis=1, keepdims=True)
    weights = centred @ np.linalg.pinv(traces - means, _RANK_TOLERANCE).T
    intercepts = rates_hz.mean(axis=1) - weights @ means
    varies = centred.std(axis=1) > _MIN_DEVIATION_HZ
    centred /= np.where(varies, np.linalg.norm(centred, axis=1), 1)[:, None]
    basis = _basis(traces)
    r_squared = np.minimum(np.square(centred @ basis).sum(axis=1), 1)
    p_shuffles = _shuffle(basis, centred.astype(np.float32), r_squared, seed)
    rows = zip(
        r_squared.tolist(), p_shuffles.tolist(), p_shifts, intercepts.tolist(), weights.tolist(), strict=True
    )
    fits = (
        HistoryRegression(
            share, max(shuffle, shift), shuffle, shift, intercept, dict(zip(labels, own, strict=True))
        )
        for share, shuffle, shift, intercept, own in rows
    )
    return [fit if has_fit else None for fit, has_fit in zip(fits, varies, strict=True)]


def _shuffle(basis: Float32s, rates: Float32s, r_squared: Floats, seed: int) -> Floats:
    """Shuffling the traces is the same as shuffling the rates, and serves all units at once."""
    (rows, rank), random = basis.shape, np.random.default_rng(seed)
    reached, step = np.ones(len(rates)), max(1, _VALUES_AT_ONCE // (max(rows, len(rates)) * rank))
    for done in range(0, SHUFFLES, step):
        orders = random.permuted(np.tile(np.arange(rows), (min(step, SHUFFLES - done), 1)), axis=1)
        projections = (rates @ basis.take(orders.T, axis=0).reshape(rows, -1)).reshape(len(rates), -1, rank)
        shares = np.einsum("usk,usk->us", projections, projections)
        reached += (shares >= r_squared[:, None] * (1 - TIE)).sum(axis=1)
    return reached / (1 + SHUFFLES)
