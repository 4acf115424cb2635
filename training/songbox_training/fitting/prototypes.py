"""Measures what is typical of each class in the network's embedding, on augmented scenes."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray

from songbox.model.manifest import PARTS, Features
from songbox.model.prototypes import Prototypes
from songbox.recogniser.novelty import syllable_vector
from songbox_training.data.batches import BatchMaker
from songbox_training.data.scenes import Augmentation, SceneMaker

BATCHES, SCENES, FRAMES = 80, 8, 256
# Shifted syllables would widen a class until it took in others that are like it at another pitch.
UNSHIFTED = Augmentation(shifted_share=0)
QUANTILE, RADIUS = 0.99, 1.1
"""A syllable is novel beyond this many times that quantile of its class's squared distances."""
FEW_EXAMPLES = 6.0
"""The radius grows by this over the number of examples, as a few examples understate how a class varies."""
MIN_SYLLABLES = 10

Embed = Callable[[torch.Tensor], torch.Tensor]
"""Maps features to a network's embeddings, which begin with the one that describes the first frame."""


def fit_prototypes(
    embed: Embed, scenes: SceneMaker, features: Features, examples: list[int]
) -> Prototypes | None:
    """`examples` counts each class's syllables in the recordings. Return None if the scenes have too few."""
    batches = BatchMaker(scenes, features, SCENES, FRAMES, new_scenes=SCENES, augmentation=UNSHIFTED)
    found = list(_syllables(embed, batches, len(examples)))
    if len(found) < MIN_SYLLABLES * len(examples):
        return None
    classes = np.array([label for label, _ in found])
    vectors = np.array([vector for _, vector in found], np.float64)
    members = classes == np.arange(len(examples))[:, None]
    counts = members.sum(1)
    means = members @ vectors / np.maximum(counts, 1)[:, None]
    deviations = vectors - means[classes]
    covariance = deviations.T @ deviations / len(deviations)
    covariance += np.eye(len(covariance)) * (1e-3 * covariance.diagonal().mean() + 1e-9)
    whitening = np.linalg.cholesky(np.linalg.inv(covariance))

    distances = np.square(deviations @ whitening).sum(1)
    spreads = np.array([np.quantile(distances[mask], QUANTILE) if mask.any() else 0 for mask in members])
    radii = RADIUS * spreads * (1 + FEW_EXAMPLES / np.maximum(examples, 1))
    scales = np.divide(1, radii, np.zeros(len(radii)), where=(counts >= MIN_SYLLABLES) & (radii > 0))
    whitened_means = (means @ whitening).astype("<f4")
    return Prototypes(whitening.astype("<f4").tobytes(), whitened_means.tobytes(), scales.tolist())


@torch.no_grad()
def _syllables(embed: Embed, batches: BatchMaker, classes: int) -> Iterator[tuple[int, NDArray[np.float32]]]:
    """Yield the class and the vector of each known syllable that lies wholly in a scene."""
    for _ in range(BATCHES):
        batch = batches.next()
        embeddings = embed(batch.features).cpu().numpy()
        for frames, states, shifts in zip(
            embeddings, batch.states.numpy(), batch.shifts.numpy(), strict=True
        ):
            labels, parts = np.divmod(states - 1, PARTS)
            edges = 1 + np.flatnonzero((np.diff(labels) != 0) | (np.diff(parts) < 0))
            for start, end in itertools.pairwise(edges[edges < len(frames)]):
                onset, offset = start + float(shifts[start, 0]), end + float(shifts[end, 1])
                if 0 <= labels[start] < classes and onset < offset:
                    yield labels[start], syllable_vector(np.ascontiguousarray(frames), onset, offset)
