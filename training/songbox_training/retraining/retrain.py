"""Retrains a model, and compares the old and the new on corrected song that the new has not learnt from."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, pairwise
from pathlib import Path

import numpy as np

from songbox.acoustics.series import TRUSTED_RENDITIONS
from songbox.errors import SongboxError
from songbox.model import Model
from songbox.model.manifest import FORMAT_VERSION, MAX_CLASSES
from songbox.offline.corrections import Comparison, CorrectedExcerpt, training_labels
from songbox.recordings.audio import read_audio
from songbox.recordings.labelled import LabelledRecording
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment, Syllable
from songbox.support.providers import Provider
from songbox.web.review.syllables import NOISE, is_class
from songbox_training.data.batches import BatchMaker, make_batch
from songbox_training.data.clips import Clip, load_clips
from songbox_training.data.scenes import FULL, Augmentation, Scene, SceneMaker
from songbox_training.fitting.decoding import recognise, score_clips
from songbox_training.fitting.default import FRAMES, SCENES
from songbox_training.fitting.descent import gradients
from songbox_training.fitting.grammar import fit_hmm
from songbox_training.fitting.learner import loss
from songbox_training.fitting.optimiser import Optimiser
from songbox_training.fitting.prototypes import fit_prototypes
from songbox_training.retraining.network import GraphNetwork
from songbox_training.series import learn_series
from songbox_training.train import Trained, prepare_torch

STEPS_SHARE = 0.25  # of those of a training from the start
RATE = 0.3
WARM_UP_SHARE = 0.1
CHECKED_SHARE = 0.4
MIN_SCORED_PIECES = 4
MIN_AGREEMENT = 0.5


def retrain(
    start: Model,
    recordings: Sequence[LabelledRecording],
    excerpts: Sequence[CorrectedExcerpt],
    steps: int,
    seed: int = 0,
    provider: Provider = "auto",
    progress: Callable[[str, float], None] = lambda device, done: None,
    compare: bool = True,
) -> Trained:
    """A person has labelled all of `recordings`, but has checked only some syllables of `excerpts`.

    With `compare`, each half of the song is first scored by a model that has learnt only the other half.
    """
    device, rng = prepare_torch(provider, seed), np.random.default_rng(seed)
    labelled = load_clips(recordings) if recordings else None
    song, quiet = (labelled.song, labelled.quiet) if labelled else ([], [])
    checked = [_checked_clip(excerpt) for excerpt in excerpts]
    examples = Counter(label for clip in song + checked for label in clip.sequence if label != UNKNOWN)
    labels = [*start.manifest.labels, *sorted(examples.keys() - start.manifest.labels)]
    if len(labels) > MAX_CLASSES:
        raise SongboxError(f"{start.name}: would have {len(labels)} classes; the limit is {MAX_CLASSES}")
    by_folder = defaultdict(list, {recordings[0].labels.parent: list(song)} if recordings else {})
    for each, clip in zip(excerpts, checked, strict=True):
        by_folder[each.recording.labels.parent].append(Clip(clip.audio, each.unchecked))
    for folder, clips in by_folder.items():
        _check_names(start, clips, folder)

    # The present model may have learnt from the earlier reviews, so only its own song is scored.
    own = [clip for clip, each in zip(checked, excerpts, strict=True) if start.hash.startswith(each.model)]
    scored = own or checked or song
    if compare and excerpts and len(scored) < MIN_SCORED_PIECES:
        raise SongboxError(
            f"{excerpts[-1].recording.audio.parent}: has too few answers to test a new model; "
            f"go on with `review --pick` until {MIN_SCORED_PIECES} excerpts or more have one"
        )
    shuffled = [scored[number] for number in rng.permutation(len(scored))]
    halves = [shuffled[::2], shuffled[1::2]] if compare and len(scored) >= MIN_SCORED_PIECES else []
    steps, done = round(STEPS_SHARE * steps), count(1)

    def on_step() -> None:
        progress(device, next(done) / steps / (len(halves) + 1))

    def fit_without(held_out: list[Clip]) -> Model:
        kept = [(each, clip) for each, clip in zip(excerpts, checked, strict=True) if clip not in held_out]
        scenes, sequences = _scenes([clip for clip in song if clip not in held_out], quiet, kept, labels, rng)
        return _fit(start, labels, scenes, sequences, steps, device, on_step).with_manifest(seed=seed)

    held_out = [clip for half in halves for clip in half]
    old = score_clips(held_out, _label(start, held_out))
    new = score_clips(held_out, [found for half in halves for found in _label(fit_without(half), half)])
    comparison = Comparison(old, new, bool(own)) if held_out else None
    model = _with_series(fit_without([]), song + _trusted(list(zip(excerpts, checked, strict=True))))
    return Trained(model, examples, new if held_out else None, Counter(), comparison)


def _with_series(model: Model, song: list[Clip]) -> Model:
    """A class keeps its harmonic series unless this song has plenty of it, as the bird may have shifted."""
    series = learn_series(song) | model.manifest.harmonic_series | learn_series(song, TRUSTED_RENDITIONS)
    return model.with_manifest(format_version=FORMAT_VERSION, harmonic_series=series)


def _trusted(excerpts: list[tuple[CorrectedExcerpt, Clip]]) -> list[Clip]:
    labels = training_labels([excerpt for excerpt, _ in excerpts])
    return [Clip(clip.audio, list(r.segments)) for (_, clip), r in zip(excerpts, labels, strict=True)]


class _MixedScenes(SceneMaker):
    """A hundred corrections would be lost among thousands of the model's labels, so they get scenes too."""

    checked: SceneMaker | None = None

    def random_scene(self, samples: int, augmentation: Augmentation = FULL) -> Scene:
        if self.checked and self.rng.random() < CHECKED_SHARE:
            return self.checked.random_scene(samples, augmentation)
        return super().random_scene(samples, augmentation)


def _scenes(
    song: list[Clip],
    quiet: list[Clip],
    excerpts: list[tuple[CorrectedExcerpt, Clip]],
    labels: list[str],
    rng: np.random.Generator,
) -> tuple[_MixedScenes, list[list[str]]]:
    """Return the maker of scenes, and the sequences of labels that it draws from."""
    song = song + _trusted(excerpts)
    noises = [noise for excerpt, clip in excerpts for noise in _noises(excerpt, clip)]
    scenes = _MixedScenes(song, quiet + noises, labels, rng)
    if checked := [_with_gaps(each, clip) for each, clip in excerpts if set(clip.sequence) - {UNKNOWN}]:
        scenes.checked = SceneMaker(checked, noises, labels, rng)
    return scenes, [clip.sequence for clip in song]


def _fit(
    start: Model,
    labels: list[str],
    scenes: SceneMaker,
    sequences: list[list[str]],
    steps: int,
    device: str,
    on_step: Callable[[], None],
) -> Model:
    features = start.manifest.features
    network = GraphNetwork(start, labels, make_batch(scenes, features, 16, FRAMES).features.to(device))
    heard = Counter(label for sequence in sequences for label in sequence)
    for number, label in enumerate(labels):
        if label not in heard:
            network.freeze_class(number)
    network.to(device)
    optimiser = Optimiser([], list(network.parameters()))
    batches = BatchMaker(scenes, features, SCENES, FRAMES)
    delay, early_delay = start.manifest.delay_frames, start.manifest.early_delay_frames or 0
    batch_loss = partial(loss, network, device, delay_frames=delay, early_delay_frames=early_delay)
    for step, _ in enumerate(gradients(batch_loss, network, batches.next, steps)):
        optimiser.step(RATE * min((step + 1) / (WARM_UP_SHARE * steps), 1 - step / steps))
        on_step()
    prototypes = None
    if start.manifest.prototypes:  # The embeddings have moved.
        examples = [heard[label] for label in labels]
        prototypes = fit_prototypes(
            lambda x: network.embed(x.to(device))[:, delay:], scenes, features, examples
        )
    # Excerpts show less of the grammar than the model's own training did, but a new class needs a place.
    hmm = start.hmm if labels == start.manifest.labels else fit_hmm(sequences, [*labels, UNKNOWN])
    return replace(
        start.with_manifest(labels=labels, prototypes=prototypes), hmm=hmm, network=network.to_onnx()
    )


def _checked_clip(excerpt: CorrectedExcerpt) -> Clip:
    """The excerpt with `?` over all of the time that nobody has checked."""
    audio = read_audio(excerpt.recording.audio)
    checks = [check.segment for check in excerpt.checks]
    ends = Segment(0, 0, NOISE), Segment(len(audio) / SAMPLE_RATE, 0, NOISE)
    between = (Segment(a.offset_s, b.onset_s, UNKNOWN) for a, b in pairwise([ends[0], *checks, ends[1]]))
    segments = [*(s for s in checks if s.label != NOISE), *(s for s in between if s.onset_s < s.offset_s)]
    return Clip(audio, sorted(segments))


def _with_gaps(excerpt: CorrectedExcerpt, clip: Clip) -> Clip:
    """The excerpt with `?` for each syllable that nobody has checked."""
    checked = (check.segment for check in excerpt.checks if check.segment.label != NOISE)
    return Clip(clip.audio, sorted([*checked, *(s._replace(label=UNKNOWN) for s in excerpt.unchecked)]))


def _noises(excerpt: CorrectedExcerpt, clip: Clip) -> list[Clip]:
    """Each sound that was marked as noise, with the gaps around it."""
    segments, noises = _with_gaps(excerpt, clip).segments, []
    for onset_s, offset_s, label in (check.segment for check in excerpt.checks):
        if label == NOISE:
            start_s = max([onset_s - 0.2, 0, *(s.offset_s for s in segments if s.onset_s < onset_s)])
            end_s = min([offset_s + 0.2, *(s.onset_s for s in segments if s.onset_s > onset_s)])
            noises.append(Clip(clip.audio[round(start_s * SAMPLE_RATE) : round(end_s * SAMPLE_RATE)], []))
    return noises


def _check_names(start: Model, clips: list[Clip], folder: Path) -> None:
    """Another bird's model, or labels from another run of `discover`, would give the names new meanings."""
    sample = clips[:: len(clips) // 50 + 1]
    result = score_clips(sample, _label(start, sample))
    pairs = [p for p in result.confusions if p.reference and is_class(p.predicted or NOISE)]
    alike = sum(pair.count for pair in pairs if pair.reference == pair.predicted)
    if result.syllables and alike <= MIN_AGREEMENT * sum(pair.count for pair in pairs):
        raise SongboxError(
            f"{folder}: only {alike} of {result.syllables} syllables have the names that {start.name} gives "
            "them, so that is another bird's model, or has other names for the classes. Choose another model "
            "with --from, or move these labels away"
        )


def _label(model: Model, clips: list[Clip]) -> list[list[Syllable]]:
    return recognise([model], clips)[0]
