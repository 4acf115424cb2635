"""The default arrangement: the streaming CDNN on augmented song, with the HMM."""

import itertools
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from songbox.model import Manifest, Model
from songbox.model.manifest import Decoding, Features
from songbox_training.data.clip_bank import ClipBank
from songbox_training.data.clips import Clip, ClipSet, hold_out
from songbox_training.data.scenes import Composer
from songbox_training.fitting.decoding import DecoderChoice, alter, choose, with_decoding
from songbox_training.fitting.grammar import fit_hmm, fit_tree_hmm
from songbox_training.fitting.weights import Learner
from songbox_training.network import cdnn

# Two minutes are too little to leave any unlearnt, so the validation clips join in for the rest of the steps.
VALIDATE_AFTER = 0.6
BEAM_OVER_COST = 16.0
ENOUGH_EXAMPLES = 50
BIAS_PER_HALVING = 1.5
# The first is the default.
CANDIDATES = [
    (grammar, Decoding(grammar_weight=weight, syllable_cost=cost, beam=cost + BEAM_OVER_COST))
    for grammar, weights, costs in [
        (fit_hmm, (0.5, 0.0, 1.5), (6.0, 3.0, 10.0)),
        (fit_tree_hmm, (0.5, 1.5), (6.0,)),
    ]
    for weight, cost in itertools.product(weights, costs)
]


def fit_default(
    corpus: ClipSet, steps: int, device: str, rng: np.random.Generator, progress: Callable[[float], None]
) -> tuple[Model, DecoderChoice | None]:
    bias = _unknown_bias(corpus)
    settings = [(grammar, replace(decoding, unknown_bias=bias)) for grammar, decoding in CANDIDATES]
    manifest = Manifest(
        labels=corpus.labels,
        # Bands that the recordings leave empty would be a surprise when the bird is heard live.
        features=Features(high_hz=min(Features().high_hz, corpus.highest_hz)),
        delay_frames=cdnn.DELAY_FRAMES,
        early_delay_frames=cdnn.EARLY_DELAY_FRAMES,
        decoding=settings[0][1],
    )

    def composer(song: list[Clip]) -> Composer:
        return Composer(ClipBank(song, corpus.quiet, corpus.labels), rng)

    held_out = hold_out(corpus.song, rng)
    song = [clip for clip in corpus.song if clip not in held_out]
    scenes = composer(song)
    learner = Learner(manifest, scenes, steps, device, rng)
    first_steps = round(VALIDATE_AFTER * steps)
    for step in learner.learn(scenes, first_steps):
        progress(step / steps)

    choice = None
    if held_out:
        sequences, network = [clip.sequence for clip in song], learner.network.to_onnx()
        hmms = {grammar: grammar(sequences, manifest.classes) for grammar in dict(CANDIDATES)}
        candidates = [
            with_decoding(Model(manifest, hmms[grammar], network), decoding) for grammar, decoding in settings
        ]
        choice = choose(candidates, held_out, alter(held_out, corpus.labels, rng))
        scenes = composer(corpus.song)
    for step in learner.learn(scenes, steps - first_steps):
        progress(step / steps)
    grammar, _ = CANDIDATES[choice.candidate if choice else 0]
    return Model(manifest, grammar(corpus.sequences, manifest.classes), learner.network.to_onnx()), choice


def _unknown_bias(corpus: ClipSet) -> float:
    """The fewer examples a class has, the likelier an unfamiliar sound is one of its unheard variants."""
    examples = corpus.examples
    typical = np.median([examples[label] for label in corpus.labels])
    halvings = np.clip(np.log2(ENOUGH_EXAMPLES / typical), 0, 2)
    return round(float(Decoding().unknown_bias - BIAS_PER_HALVING * halvings), 2)
