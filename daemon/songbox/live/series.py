"""Learns the harmonic series of a model that has none from the song as it comes, once and for good."""

import logging
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from songbox.acoustics.measuring import MARGIN
from songbox.acoustics.series import TRUSTED_RENDITIONS, SeriesLearner
from songbox.song import UNKNOWN, Audio
from songbox.store.models import ModelCopies, read_series

if TYPE_CHECKING:
    from songbox.model import Model

log = logging.getLogger(__name__)


class ModelSeries:
    """All the boxes that have one model share this. Making it reads the disk."""

    def __init__(self, model: "Model", state_dir: Path, copies: ModelCopies) -> None:
        self.known = model.manifest.harmonic_series or read_series(state_dir, model.hash)
        """It is replaced and never changed, as other threads and the targets' rules hold it."""
        self._is_learning = not model.manifest.harmonic_series
        self._name, self._hash, self._copies = model.name, model.hash, copies
        self._learners = defaultdict[str, SeriesLearner](lambda: SeriesLearner(enough=TRUSTED_RENDITIONS))

    def learn_from(self, label: str, audio: Audio) -> None:
        """`audio` is a syllable with its margins."""
        if not self._is_learning or label in self.known or label == UNKNOWN:
            return
        if (learner := self._learners[label]).wants(label):
            learner.add(label, audio, MARGIN, len(audio) - MARGIN)
            if not learner.wants(label) and (learnt := learner.series()):
                self.known = self.known | learnt
                self._copies.keep_series(self._hash, self.known)
                log.info("%s: the harmonic series of class %s has been learnt", self._name, label)
