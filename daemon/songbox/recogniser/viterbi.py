"""Runs the online Viterbi search, by token passing.

Each HMM state holds a token: the best path that ends there. A path that leaves a syllable writes a
record of it, linked to the record before. A record is decided once every token in the beam descends
from it, or once it has waited `max_wait` frames, when the most likely path decides it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from songbox.model.manifest import PARTS
from songbox.recogniser.features import Floats
from songbox.support.jit import inline, jit

Table = NDArray[Any]

SILENCE = PARTS
"""A context's states are the parts of its syllable, then this one."""
PRUNED = -np.inf
NONE = -1
MAX_SHIFT = 2.0
"""The network may move a boundary this many frames from where the search put it."""

# Times are in frames from the stream's start. `evidence` sums the class's probability over `frames`.
TOKEN = np.dtype([("score", "f8"), ("record", "i8"), ("onset", "f8"), ("evidence", "f4"), ("frames", "f4")])
RECORD = np.dtype([("before", "i8"), ("onset", "f8"), ("offset", "f8"), ("evidence", "f8")])
ROW = np.dtype(
    [("kind", "i8"), ("slot", "i8"), ("label", "i8"), ("onset", "f8"), ("offset", "f8"), ("evidence", "f8")]
)
DECIDED, GUESSED, PEEKED = range(3)
"""The kinds of row. A peek gives the best path's undecided syllables, newest first, and then PEEKED."""
STREAM = np.dtype(
    [
        ("contexts", "i8"),
        ("classes", "i8"),
        ("unknown_bias", "f8"),
        ("beam", "f8"),
        ("max_wait", "i8"),
        ("records", "i8"),  # The ring of records is long enough for all that may still wait.
        ("frame", "i8"),  # The next one to search; negative while the network's look-ahead fills.
        ("decided", "i8"),  # The newest decided record. Its number is frame * contexts + context.
        ("complete", "f8"),  # No syllable still to come starts before this.
    ]
)


@jit
def search(
    streams: Table,
    newest_class: Table,
    next_context: Table,
    entry_score: Table,
    tokens: Table,
    active_contexts: Table,
    records: Table,
    logits: Floats,
    shifts: Floats,
    valid_frames: Table,
    peeks: Table,
    ending: Table,
    rows: Table,
) -> int:
    """Search each slot's new frames, and end the streams marked in `ending`. Count the rows written."""
    count = 0
    shares = np.empty(next_context.shape[2], np.float32)
    for slot in range(len(streams)):
        stream, newest = streams[slot], newest_class[slot]
        paths, ring = tokens[slot, : stream.contexts], records[slot, : stream.records]
        first, active = count, active_contexts[slot]
        for i in range(valid_frames[slot]):
            if stream.frame >= 0:
                _advance_states(stream, paths, active, ring, stream.frame + _clip_shift(shifts[slot, i, 1]))
                onset = stream.frame + _clip_shift(shifts[slot, i, 0])
                _start_syllables(stream, paths, active, next_context[slot], entry_score[slot], onset)
                best = _score_frame(stream, paths, active, newest, logits[slot, i])
                is_undecided, is_sound = _prune(stream, paths, active, best)
                if is_sound:
                    _class_shares(logits[slot, i], stream.classes, shares)
                    _add_evidence(paths, active, newest, shares)
                if is_undecided:
                    count = _decide(stream, paths, ring, newest, stream.frame - stream.max_wait, rows, count)
            stream.frame += 1
            if peeks[slot, i]:
                count = _peek(stream, paths, ring, newest, rows, count)
        if ending[slot] and stream.frame > 0:
            _end_stream(stream, paths, ring)
            count = _decide(stream, paths, ring, newest, stream.frame, rows, count)
        for row in range(first, count):
            rows[row].slot = slot
        _update_complete(stream, paths, active, ring)
    return count


@inline
def _clip_shift(shift: float) -> float:
    return min(MAX_SHIFT, max(-MAX_SHIFT, shift))


@inline
def _write_record(stream: Any, token: Any, context: int, records: Table, offset: float) -> None:
    """Write the token's syllable as a record."""
    number = stream.frame * stream.contexts + context
    record = records[number % len(records)]
    record.before, record.onset, record.offset = token.record, token.onset, offset
    record.evidence = token.evidence / token.frames
    token.record = number


@inline
def _advance_states(stream: Any, tokens: Table, active: Table, records: Table, offset: float) -> None:
    """Within each context, give every state its predecessor's token if that is better."""
    for context in range(len(tokens)):
        if not active[context]:
            continue
        for state in range(SILENCE, 0, -1):
            if tokens[context, state - 1].score > tokens[context, state].score:
                tokens[context, state] = tokens[context, state - 1]
                if state == SILENCE:
                    _write_record(stream, tokens[context, state], context, records, offset)


@inline
def _start_syllables(
    stream: Any, tokens: Table, active: Table, next_context: Table, entry_score: Table, onset: float
) -> None:
    """Start syllables. After `_advance_states`, silence also holds the paths that ended one just now."""
    for context in range(len(tokens)):
        source = tokens[context, SILENCE]
        if source.score == PRUNED:
            continue
        for label in range(stream.classes):
            target = tokens[next_context[context, label], 0]
            score = source.score + entry_score[context, label]
            if score > target.score:
                target.score, target.record, target.onset = score, source.record, onset
                target.evidence = target.frames = 0
                active[next_context[context, label]] = True


@inline
def _score_frame(stream: Any, tokens: Table, active: Table, newest: Table, logits: Floats) -> float:
    """Add a frame's scores, and return the best token's."""
    best = PRUNED
    for context in range(len(tokens)):
        if not active[context]:
            continue
        for state in range(SILENCE + 1):
            token = tokens[context, state]
            if state == SILENCE:
                token.score += logits[0]
            else:
                token.score += logits[1 + PARTS * newest[context] + state]
                if newest[context] == stream.classes - 1:
                    token.score += stream.unknown_bias
            best = max(best, token.score)
    return best


@inline
def _prune(stream: Any, tokens: Table, active: Table, best: float) -> tuple[bool, bool]:
    """Drop the tokens outside the beam. Say if any that is left has an undecided record, or is in sound."""
    is_undecided = is_sound = False
    for context in range(len(tokens)):
        if not active[context]:
            continue
        active[context] = False
        for state in range(SILENCE + 1):
            token = tokens[context, state]
            token.score -= best  # Scores count from the best, so they keep their precision for ever.
            if token.score < -stream.beam:
                token.score = PRUNED
            else:
                active[context] = True
                is_undecided |= token.record > stream.decided
                is_sound |= state != SILENCE
    return is_undecided, is_sound


@inline
def _add_evidence(tokens: Table, active: Table, newest: Table, shares: Floats) -> None:
    for context in range(len(tokens)):
        if active[context]:
            for part in range(PARTS):
                tokens[context, part].evidence += shares[newest[context]]
                tokens[context, part].frames += 1


@inline
def _class_shares(logits: Floats, classes: int, shares: Floats) -> None:
    """Fill `shares` with the softmax, summed over each class's parts."""
    peak = logits[0]
    for output in range(1, 1 + PARTS * classes):
        peak = max(peak, logits[output])
    total = np.exp(logits[0] - peak)
    for label in range(classes):
        shares[label] = 0
        for part in range(PARTS):
            shares[label] += np.exp(logits[1 + PARTS * label + part] - peak)
        total += shares[label]
    for label in range(classes):
        shares[label] /= total


@inline
def _oldest_undecided(stream: Any, token: Any, records: Table) -> int:
    """Return the oldest undecided record on the token's path."""
    oldest, number = NONE, token.record
    while number > stream.decided:
        oldest, number = number, records[number % len(records)].before
    return oldest


@inline
def _best_state(tokens: Table) -> int:
    flat, best = tokens.reshape(-1), 0
    for state in range(len(flat)):
        if flat[state].score > flat[best].score:
            best = state
    return best


@jit
def _decide(
    stream: Any, tokens: Table, records: Table, newest: Table, due: int, out: Table, count: int
) -> int:
    """Output the records that all tokens agree on. The best path decides those written by frame `due`."""
    flat, overdue = tokens.reshape(-1), (due + 1) * stream.contexts
    best = flat[_best_state(tokens)]
    while True:
        candidate = _oldest_undecided(stream, best, records)
        agreed = candidate != NONE
        for token in flat:
            if token.score == PRUNED:
                continue
            oldest = _oldest_undecided(stream, token, records)
            if oldest != candidate:
                if NONE < oldest < overdue or NONE < candidate < overdue:
                    token.score = PRUNED
                else:
                    agreed = False
        if not agreed:
            return count
        _write_row(
            out[count], DECIDED, newest[candidate % stream.contexts], records[candidate % len(records)]
        )
        stream.decided = candidate
        count += 1


@jit
def _peek(stream: Any, tokens: Table, records: Table, newest: Table, out: Table, count: int) -> int:
    best = _best_state(tokens)
    token, row = tokens.reshape(-1)[best], out[count]
    if best % (SILENCE + 1) != SILENCE:
        row.kind, row.label, row.onset = GUESSED, newest[best // (SILENCE + 1)], token.onset
        row.offset, row.evidence = stream.frame, token.evidence / token.frames
        count += 1
    number = token.record
    while number > stream.decided:
        record = records[number % len(records)]
        _write_row(out[count], GUESSED, newest[number % stream.contexts], record)
        number, count = record.before, count + 1
    out[count].kind = PEEKED
    return count + 1


@inline
def _write_row(row: Any, kind: int, label: int, record: Any) -> None:
    row.kind, row.label = kind, label
    row.onset, row.offset, row.evidence = record.onset, record.offset, record.evidence


@inline
def _end_stream(stream: Any, tokens: Table, records: Table) -> None:
    """Keep the best path alone, and close the syllable that it is in."""
    flat, best = tokens.reshape(-1), _best_state(tokens)
    for state in range(len(flat)):
        if state != best:
            flat[state].score = PRUNED
    if best % (SILENCE + 1) != SILENCE:
        _write_record(stream, flat[best], best // (SILENCE + 1), records, float(stream.frame))


@inline
def _update_complete(stream: Any, tokens: Table, active: Table, records: Table) -> None:
    stream.complete = stream.frame - MAX_SHIFT
    for context in range(len(tokens)):
        if not active[context]:
            continue
        for state in range(SILENCE + 1):
            token = tokens[context, state]
            if token.score == PRUNED:
                continue
            oldest = _oldest_undecided(stream, token, records)
            if oldest != NONE:
                stream.complete = min(stream.complete, records[oldest % len(records)].onset)
            elif state != SILENCE:
                stream.complete = min(stream.complete, token.onset)
