"""What follows a context that the user names, by period and by kind of bout."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.analysis.acoustic.arrays import Floats, Integers
from songbox.analysis.acoustic.periods import PeriodLength, steps_for
from songbox.analysis.acoustic.resampling import (
    by_bout,
    end_length,
    proportion,
    proportion_change,
    proportion_in_blocks,
    totals,
)
from songbox.analysis.acoustic.syllables import Syllables
from songbox.analysis.acoustic.targets import BASELINE, ONSET_SLACK_S, TRAINING, WASHOUT, Renditions
from songbox.errors import SongboxError
from songbox.grammar.figures import common_labels
from songbox.grammar.tree import START, Context, join_labels
from songbox.song import UNKNOWN

CATCH, FEEDBACK, OTHER, LATER, ALL = "catch", "feedback", "other", "later", "all"
KINDS = (BASELINE, CATCH, FEEDBACK, OTHER, WASHOUT, LATER, ALL)
MIXED = "mixed"  # A bout that spans the start of a phase is of no kind, and is left out.
MAX_NEXT_LABELS = 6
LATER_S = 3600  # So long after its last rendition, a target is taken to have been removed.


class BranchCourse(NamedTuple):
    """The bouts of one kind. Probabilities are by next label, then value and limits, then period."""

    kind: str
    bouts: int
    visits: int
    unknown: int
    """Visits that are left out, as the next syllable was masked or not recognised."""
    endings: int
    """Visits that are left out, as the bout ended there."""
    probabilities: Floats
    end_probabilities: Floats
    changes: Floats
    """From the whole baseline to the end of these bouts."""
    periods: Floats
    times: Floats
    period_bouts: Floats
    period_visits: Floats
    period_probabilities: Floats


class BranchAnalysis(NamedTuple):
    context: str
    next_labels: list[str]
    step: PeriodLength | None
    courses: list[BranchCourse]


def bout_kinds(
    syllables: Syllables, targets: Sequence[Renditions], trials: Sequence[tuple[float, str]]
) -> NDArray[np.object_]:
    """Each bout's kind, which never depends on what was sung in it. `trials` are by the bout's onset."""
    starts, ends = syllables.start_times, syllables.end_times
    trained = [each for each in targets if any(phase.name == TRAINING for phase in each.phases)]
    kinds = np.full(len(ends), BASELINE if trained or trials else ALL, object)
    for target in sorted(trained, key=lambda each: each.times[-1]):
        names, times, is_dated = (np.array(each) for each in zip(*_phase_starts(target), strict=True))
        own = names.astype(object)[np.searchsorted(times, ends) - 1]
        # A daemon that draws a trial for each bout draws none while the feedback is off.
        drawn_from = min(target.drawn_from, trials[0][0] if trials else np.inf)
        own[own == TRAINING] = np.where(ends[own == TRAINING] >= drawn_from, OTHER, FEEDBACK)
        own[np.searchsorted(times[is_dated], starts) < np.searchsorted(times[is_dated], ends)] = MIXED
        own[starts > target.times[-1] + LATER_S] = LATER
        has_begun = ends > times[names == TRAINING][0]
        kinds[has_begun] = own[has_begun]
    if trials and len(ends):
        onsets, drawn = (
            np.array([onset for onset, _ in trials]),
            np.array([kind for _, kind in trials], object),
        )
        bouts = np.searchsorted(syllables.start_times, onsets + ONSET_SLACK_S) - 1
        is_inside = (bouts >= 0) & (onsets <= ends[bouts])
        kinds[bouts[is_inside]] = drawn[is_inside]
    return kinds


def _phase_starts(target: Renditions) -> list[tuple[str, float, bool]]:
    """Each phase's name, its start, and whether that is its date rather than its first rendition."""
    starts, last_time = [], -np.inf
    for name, _, first_time, end_time in target.phases:
        is_dated = last_time < (date := target.dates.get(name, np.nan)) <= first_time
        starts.append((name, date if is_dated else first_time, bool(is_dated)))
        last_time = end_time
    if starts[-1][0] == TRAINING and target.dates.get(WASHOUT, np.nan) > last_time:
        starts.append((WASHOUT, target.dates[WASHOUT], True))
    return starts


def parse_context(text: str, labels: Sequence[str]) -> Context:
    """Reads a context as `context_name` writes it. Labels of one letter need no spaces between them."""
    known, context = set(labels) - {UNKNOWN}, []
    for word in [text] if text in known else re.findall(r'"(?:[^"\\]|\\.)*"|\S+', text):
        if quoted := [label for label in known if json.dumps(label, ensure_ascii=False) == word]:
            context += quoted
        elif word in known:
            context.append(word)
        elif set(word.removeprefix("^")) <= known and not (context and word.startswith("^")):
            context += [START] * word.startswith("^") + list(word.removeprefix("^"))
        else:
            fix = f"the labels are {join_labels(sorted(known))}" if known else "it has no labels"
            raise SongboxError(f"--branch: the song has no label {word[:80]!r}; {fix}")
    if not context:
        raise SongboxError("--branch: is empty; give the label, or the labels, before the choice")
    return tuple(context)


def branch(syllables: Syllables, text: str, kinds: NDArray[np.object_]) -> BranchAnalysis:
    context = parse_context(text, [syllables.labels[code] for code in np.unique(syllables.codes)])
    bouts, codes = _visits(syllables, context)
    is_ending = codes < 0
    is_known = ~is_ending & np.array([label != UNKNOWN for label in syllables.labels])[codes]
    if not (is_known & (kinds[bouts] != MIXED)).any():
        raise SongboxError(f"--branch: no known syllable follows {join_labels(context)!r} in any bout")
    # A way that is common in only one kind of bout is just what an experiment looks for.
    kind_of, common = kinds[bouts], set()
    present = [kind for kind in KINDS if (kind_of == kind).any()]
    counts = np.bincount(codes[is_known], minlength=len(syllables.labels))
    for kind in present:
        own = np.bincount(codes[is_known & (kind_of == kind)], minlength=len(counts)).tolist()
        common.update(common_labels({label: n for label, n in zip(syllables.labels, own, strict=True) if n}))
    order = np.argsort(-counts, kind="stable")
    ways = [code for code in order if syllables.labels[code] in common][:MAX_NEXT_LABELS] or [order[0]]
    times = syllables.start_times[np.isfinite(syllables.start_times)]
    step = steps_for(times)[0] if len(times) else None
    courses, baseline = [], np.full((len(ways), 3), np.nan)
    for kind in present:
        rows = kind_of == kind
        followed = rows & is_known
        found, sums = by_bout(bouts[followed], *(codes[followed] == way for way in ways), is_known[followed])
        end = _in_blocks(sums[:, len(found) - end_length(len(found)) :])
        changes = np.array([proportion_change(*pair) for pair in zip(end, baseline, strict=True)])
        if kind == BASELINE:
            baseline = _in_blocks(sums)
        left_out = int((rows & ~is_known & ~is_ending).sum()), int((rows & is_ending).sum())
        overall = _probabilities(sums, np.zeros(len(found), np.intp))[..., 0], end, changes
        by_period = _by_period(syllables.start_times[found], sums, step)
        courses.append(BranchCourse(kind, len(found), int(sums[-1].sum()), *left_out, *overall, *by_period))
    return BranchAnalysis(join_labels(context), [syllables.labels[way] for way in ways], step, courses)


def _visits(syllables: Syllables, context: Context) -> tuple[Integers, Integers]:
    """The bout of each visit, and the code of the next label, or -1 at the bout's end.

    A target keeps its label under the noise, so it counts. The syllables after it are `?`, and match nothing.
    """
    # This is the song with a mark before each bout and after the last.
    places = np.arange(len(syllables.codes)) + syllables.bouts + 1
    song, bouts = np.full(places[-1] + 2, -1), np.zeros(places[-1] + 2, np.intp)
    song[places], bouts[places] = syllables.codes, syllables.bouts
    lasts = np.arange(len(context) - 1, len(song) - 1)
    for back, label in enumerate(reversed(context)):
        lasts = lasts[song[lasts - back] == (-1 if label == START else syllables.labels.index(label))]
    return bouts[lasts + (context[-1] == START)], song[lasts + 1]


def _probabilities(sums: Floats, groups: Integers) -> Floats:
    """`sums` has a row for each next label, and then the visits."""
    return np.array([proportion(sums[[way, -1]], groups) for way in range(len(sums) - 1)])


def _in_blocks(sums: Floats) -> Floats:
    return np.array([proportion_in_blocks(sums[[way, -1]]) for way in range(len(sums) - 1)])


def _by_period(
    times: Floats, sums: Floats, step: PeriodLength | None
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    sums, times = sums[:, np.isfinite(times)], times[np.isfinite(times)]
    periods, groups = np.unique(step.periods(times) if step else times, return_inverse=True)
    bouts = np.bincount(groups).astype(float)
    probabilities = _probabilities(sums, groups)[..., : len(periods)]
    return periods, np.bincount(groups, times) / bouts, bouts, totals(sums, groups, 0)[-1], probabilities
