"""Prints a table of the types that were found."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from songbox.cli.terminal import print_table
from songbox.grammar.bouts import is_bout_gap
from songbox.song import SAMPLE_RATE, Syllable
from songbox_training.discovery.draft import NAMES


class TypeSummary:
    """Keeps only sums for each label, so that memory does not grow with the song."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._samples: Counter[str] = Counter()
        self._confidence: defaultdict[str, float] = defaultdict(float)
        self._next: defaultdict[str, Counter[str]] = defaultdict(Counter)

    @property
    def seconds(self) -> float:
        return self._samples.total() / SAMPLE_RATE

    def counting(self, syllables: Iterable[Syllable]) -> Iterator[Syllable]:
        """Count one recording's syllables, and yield them unchanged."""
        last = None
        for syllable in syllables:
            self.counts[syllable.label] += 1
            self._samples[syllable.label] += syllable.offset_sample - syllable.onset_sample
            self._confidence[syllable.label] += syllable.confidence
            if last and not is_bout_gap(last.offset_sample, syllable.onset_sample):
                self._next[last.label][syllable.label] += 1
            yield (last := syllable)

    def add(self, other: "TypeSummary") -> None:
        self.counts += other.counts
        self._samples += other._samples
        for label in other.counts:
            self._confidence[label] += other._confidence[label]
            self._next[label] += other._next[label]

    def show(self) -> None:
        rows = []
        for label in sorted(self.counts, key=lambda label: (label not in NAMES, NAMES.find(label), label)):
            count = self.counts[label]
            shares = [(after, times / count) for after, times in self._next[label].most_common(3)]
            length = f"{1e3 * self._samples[label] / count / SAMPLE_RATE:.0f} ms"
            followers = ", ".join(f"{after} {share:.0%}" for after, share in shares if share >= 0.05)
            rows.append([label, str(count), length, f"{self._confidence[label] / count:.2f}", followers])
        print_table(["Type", "Count", "Length", "Confidence", "Followed by"], rows, numbers=slice(1, 4))
