"""Tokida's readable automaton: a suffix tree's states, pruned, merged and joined into chunks."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct

from songbox.grammar.bouts import Song
from songbox.grammar.contexts import ContextTable, Corpus, Flags
from songbox.grammar.search import MIN_FREQUENCY

CUT_OFF = 0.1
COVERAGE = 0.975
THRESHOLDS = (float("inf"), *np.geomspace(0.2, 0.0005, 24).tolist())
MIN_VISITS = 5
START_STATE, END_STATE = -1, -2
_END_LABEL = "\n"  # No label holds a control character.

Edge = tuple[int, int]


class Transition(Struct, frozen=True):
    """Its ends index `Automaton.states`. A source of None is a song's start, and a target of None its end.

    The probability is among all that followed the source, dropped transitions too.
    """

    source: int | None
    target: int | None
    count: int
    probability: float


class Automaton(Struct, frozen=True):
    """Each state is a chunk of labels. `coverage` is the share of syllables that the transitions reach."""

    states: list[list[str]]
    transitions: list[Transition]
    coverage: float
    threshold_nats: float | None

    @property
    def chunks(self) -> list[list[str]]:
        return [state for state in self.states if len(state) > 1]


def fit_automaton(songs: Sequence[Song]) -> Automaton:
    """Finds the fewest states that reach `COVERAGE` or, failing that, nearly the best coverage."""
    corpus = Corpus([(*song.labels, _END_LABEL) for song in songs])
    table = ContextTable(corpus, max(MIN_VISITS, MIN_FREQUENCY * len(corpus.codes)))
    gain = table.evidence(table.counts.sum(axis=0)) / len(corpus.codes)
    number = {context: node for node, context in enumerate(table.contexts)}
    prefix = np.array([number.get(context[:-1], 0) for context in table.contexts])
    candidates, sizes = [], set()
    for threshold in THRESHOLDS:
        kept = table.with_suffixes(gain >= threshold)
        for level in table.levels[:1:-1]:  # A state must remember enough to arrive at the next.
            kept[prefix[level][kept[level]]] = True
        if kept.sum() not in sizes:
            sizes.add(kept.sum())
            candidates.append(_reduce(table, kept, threshold))
    best = max(candidate.coverage for candidate in candidates)
    enough = COVERAGE if best >= COVERAGE else best - (1 - COVERAGE) / 2
    good = (candidate for candidate in candidates if candidate.coverage >= enough)
    return min(good, key=lambda candidate: (len(candidate.states), len(candidate.transitions)))


def _reduce(table: ContextTable, kept: Flags, threshold: float) -> Automaton:
    seen = _count_edges(table, kept)
    leaving = _out_counts(seen)
    # A way out is judged among the ways out, or a long repeat would cut off the rest of the song.
    common = {(a, b) for (a, b), n in seen.items() if n >= CUT_OFF * (leaving[a] - seen[a, a] * (a != b))}
    if edges := _connected(common):
        edges = _connected(edges | _path_to_end(edges, seen))
    label = {state: table.contexts[state][-1] for edge in seen for state in edge if state >= 0}
    same = _equivalent(edges, label)
    edges = {(same[source], same[target]) for source, target in edges}
    merged: Counter[Edge] = Counter()
    for (source, target), count in seen.items():
        merged[same.get(source, source), same.get(target, target)] += count
    leaving = _out_counts(merged)

    chains = _chains(edges, merged)
    head = {chain[0]: place for place, chain in enumerate(chains)}
    tail = {chain[-1]: place for place, chain in enumerate(chains)}
    transitions = [
        Transition(tail.get(a), head.get(b), merged[a, b], merged[a, b] / leaving[a])
        for a, b in sorted(edges)
        if a == START_STATE or a in tail
    ]
    syllables = {edge: count for edge, count in merged.items() if edge[1] != END_STATE}
    covered = sum(syllables.get(edge, 0) for edge in edges) / max(1, sum(syllables.values()))
    states = [[label[state] for state in chain] for chain in chains]
    return Automaton(states, transitions, covered, threshold if np.isfinite(threshold) else None)


def _count_edges(table: ContextTable, kept: Flags) -> Counter[Edge]:
    """A state is a node of the table: the context that stands after a syllable."""
    corpus, nodes = table.corpus, len(table.parent)
    before = table.longest(kept)
    ends = corpus.codes == corpus.labels.index(_END_LABEL)
    after = np.where(ends, END_STATE, np.roll(before, -1))
    source = np.where(corpus.stream[corpus.places - 1] == corpus.start_code, START_STATE, before)
    known = (source != 0) & (after != 0)  # The empty context stands after a `?`.
    keys, counts = np.unique((source[known] + 2) * (nodes + 2) + after[known] + 2, return_counts=True)
    sources, targets = (part - 2 for part in np.divmod(keys, nodes + 2))
    edges = zip(sources.tolist(), targets.tolist(), strict=True)
    return Counter(dict(zip(edges, counts.tolist(), strict=True)))


def _out_counts(edges: Counter[Edge]) -> Counter[int]:
    total: Counter[int] = Counter()
    for (source, _), count in edges.items():
        total[source] += count
    return total


def _successors(edges: set[Edge]) -> defaultdict[int, list[int]]:
    successors = defaultdict(list)
    for source, target in sorted(edges):
        successors[source].append(target)
    return successors


def _connected(edges: set[Edge]) -> set[Edge]:
    """Drops states without a way in or a way out, until there are none. A loop on itself is neither."""
    while True:
        entered = {START_STATE} | {target for source, target in edges if source != target}
        left = {END_STATE} | {source for source, target in edges if source != target}
        kept = {(source, target) for source, target in edges if source in entered and target in left}
        if kept == edges:
            return edges
        edges = kept


def _path_to_end(kept: set[Edge], seen: Counter[Edge]) -> set[Edge]:
    """A path from the start to the end: of kept edges if there is one, and else by the busiest rare ones.

    A song of many motifs ends after under a tenth of them, but it does end.
    """
    successors, done = _successors(set(seen)), set()
    # Where every song opens with a `?`, no edge leaves the start.
    firsts = [START_STATE] if successors[START_STATE] else sorted({source for source, _ in kept})
    waiting: list[tuple[float, list[int]]] = [(0.0, [state]) for state in firsts]
    while waiting:
        cost, path = heapq.heappop(waiting)
        if (state := path[-1]) == END_STATE:
            return set(pairwise(path))
        if state not in done:
            done.add(state)
            for target in successors[state]:
                step = 0 if (state, target) in kept else 1 / seen[state, target]
                heapq.heappush(waiting, (cost + step, [*path, target]))
    return set()


def _equivalent(edges: set[Edge], label: dict[int, str]) -> dict[int, int]:
    """Maps each state to the first of those with an equal label and equal successors."""
    successors = _successors(edges)
    states = sorted({state for edge in edges for state in edge})
    signatures: dict[int, object] = {state: label.get(state, state) for state in states}
    same: dict[int, int] = {}
    while True:
        first: dict[object, int] = {}
        finer = {state: first.setdefault(signatures[state], state) for state in states}
        if finer == same:
            return same
        same = finer
        signatures = {s: (same[s], frozenset(same[t] for t in successors[s])) for s in states}


def _chains(edges: set[Edge], counts: Counter[Edge]) -> list[list[int]]:
    """Joins states that can only follow one another. The chains come in the order of the song."""
    successors, ways_in = _successors(edges), Counter(target for _, target in edges)
    joined = {
        source: targets[0]
        for source, targets in successors.items()
        if len(targets) == 1 and ways_in[targets[0]] == 1 and min(source, targets[0]) >= 0
    }
    inner = set(joined.values())
    states = sorted({state for edge in edges for state in edge if state >= 0}, key=lambda s: (s in inner, s))
    waiting, done, chains = [*states[::-1], START_STATE], {END_STATE}, []
    while waiting:
        chain = [waiting.pop()]
        if chain[0] in done:
            continue
        while joined.get(chain[-1], chain[0]) != chain[0]:
            chain.append(joined[chain[-1]])
        done.update(chain)
        waiting += [state for _, state in sorted((counts[chain[-1], t], t) for t in successors[chain[-1]])]
        if chain != [START_STATE]:
            chains.append(chain)
    return chains
