"""Learns the harmonic series of a model that has none from the song as it comes, once and for good."""

import logging
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from songbox.acoustics.measuring import MARGIN
from songbox.acoustics.series import TRUSTED_RENDITIONS, SeriesLearner
from songbox.model.series import HarmonicSeries
from songbox.song import Audio
from songbox.store.models import ModelCopies, read_series

if TYPE_CHECKING:
    from songbox.model import Model

MeasureWith = Callable[[HarmonicSeries | None], None]
"""Measures a syllable with this series, and stores the result."""

log = logging.getLogger(__name__)


class ModelSeries:
    """All the boxes that have one model share this. Making it reads the disk."""

    def __init__(self, model: "Model", state_dir: Path, copies: ModelCopies) -> None:
        self.known = model.manifest.harmonic_series or read_series(state_dir, model.hash)
        """It is replaced and never changed, as other threads and the targets' rules hold it."""
        self._is_learning = not model.manifest.harmonic_series
        self._name, self._hash, self._copies = model.name, model.hash, copies
        if self._is_learning and self.known:  # so that a file that is deleted can be written again
            copies.keep_series(model.hash, self.known)
        self._learners = defaultdict[str, SeriesLearner](lambda: SeriesLearner(enough=TRUSTED_RENDITIONS))
        self._first_renditions = defaultdict[str, list[MeasureWith]](list)
        self._outdated: set[str] = set()  # the classes with renditions that have been measured only once

    def wants(self, label: str) -> bool:
        return self._is_learning and label not in self.known and self._learners[label].wants(label)

    def learn_from(self, label: str, audio: Audio, measure_with: MeasureWith) -> None:
        """`audio` is a syllable with its margins. It is measured again once its class has been learnt."""
        learner = self._learners[label]
        learner.add(label, audio, MARGIN, len(audio) - MARGIN)
        self._first_renditions[label].append(measure_with)
        self._outdated.add(label)
        if not learner.wants(label):
            if learnt := self._measure_again(label):
                self.known = self.known | learnt
                self._copies.keep_series(self._hash, self.known)
                log.info("%s: the harmonic series of class %s has been learnt", self._name, label)
            del self._first_renditions[label]

    def measure_rare_classes(self) -> None:
        """No more song may come, so these make do with the renditions that they have."""
        for label in sorted(self._outdated):
            self._measure_again(label)

    def _measure_again(self, label: str) -> dict[str, HarmonicSeries]:
        self._outdated.discard(label)
        learnt = self._learners[label].series()
        for measure_with in self._first_renditions[label]:
            measure_with(learnt.get(label))
        return learnt
