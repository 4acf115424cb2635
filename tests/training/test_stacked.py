"""Several birds' networks, trained as one stack. The CPU stands in for the GPU."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import Pipe

import pytest
import torch

from songbox.demo import synth
from songbox.model.manifest import PARTS
from songbox.offline.train_each import train_each
from songbox.offline.training_job import TrainingJob, TrainingOptions
from songbox.recordings.folders import find_labelled
from songbox_training.data.batches import Batch
from songbox_training.fitting import prototypes, stacked
from songbox_training.fitting.learner import LocalLearner
from songbox_training.network.cdnn import Cdnn
from songbox_training.train import prepare_torch

pytestmark = pytest.mark.slow
PHASES = 3, 2


def make_bird(classes, bands, scale=1.0):
    prepare_torch("cpu", seed=bands)
    batches = [
        Batch(
            scale * torch.randn(2, 24, bands),
            torch.randint(1 + PARTS * classes, (2, 24)),
            torch.randn(2, 24, 2).where(torch.rand(2, 24, 2) < 0.3, torch.nan),
        )
        for _ in range(sum(PHASES) + len(PHASES))
    ]
    return Cdnn(classes, 3 * torch.randn(2, 24, bands)), batches


def learn(learner, batches):
    next_batch = iter(batches).__next__
    return [copy.deepcopy(learner.learn(next_batch, steps, lambda: None).state_dict()) for steps in PHASES]


def learn_in_stack(birds):
    own_ends, birds_ends = zip(*(Pipe() for _ in birds), strict=True)
    server = threading.Thread(target=stacked.serve, args=(own_ends, "cpu"))
    server.start()

    def run(bird, end):
        try:
            network, batches = bird
            return learn(stacked.RemoteLearner(end, network, sum(PHASES), "cpu"), batches)
        finally:
            stacked.leave(end)

    with ThreadPoolExecutor(len(birds)) as pool:
        futures = [pool.submit(run, *each) for each in zip(birds, birds_ends, strict=True)]
    server.join()
    return futures


def test_a_bird_learns_in_a_stack_what_it_learns_alone_whatever_the_others_do():
    good = [make_bird(2, 70), make_bird(5, 60, scale=10)]
    network, batches = make_bird(3, 64)
    never_joins, leaves, overflows = None, (network, batches[:2]), make_bird(4, 50, scale=torch.nan)
    futures = learn_in_stack([never_joins, leaves, good[0], overflows, good[1]])
    assert [bool(future.exception()) for future in futures] == [True, True, False, False, False]
    for (network, batches), future in zip(good, futures[2::2], strict=True):
        start = copy.deepcopy(network.state_dict())
        alone = learn(LocalLearner(network, sum(PHASES), "cpu"), batches)
        for own, in_stack in zip(alone, future.result(), strict=True):
            for name, first in start.items():
                assert (in_stack[name] - own[name]).norm() <= 0.02 * (own[name] - first).norm(), name


def in_threads(work, jobs):
    """Stands for `map_in_processes`, whose processes would each import torch."""
    with ThreadPoolExecutor(max(len(jobs), 1)) as pool:
        futures = {name: pool.submit(work, job) for name, job in jobs.items()}
        yield from ((name, future.exception() or future.result()) for name, future in futures.items())


@pytest.mark.parametrize("stack_fails", [False, True])
def test_a_bird_gets_its_model_past_a_bad_bird_or_a_failed_stack(tmp_path, monkeypatch, caplog, stack_fails):
    stacked_steps, stacked_loss = [], stacked.StackedLearner._loss

    def loss(learner, batch):
        if stack_fails:
            raise torch.OutOfMemoryError("CUDA out of memory\nMore advice")
        stacked_steps.append(batch)
        return stacked_loss(learner, batch)

    monkeypatch.setenv("SONGBOX_GPU_CODE_ON_CPU", "1")
    monkeypatch.setattr(stacked.StackedLearner, "_loss", loss)
    monkeypatch.setattr("songbox.offline.train_each.map_in_processes", in_threads)
    monkeypatch.setattr("songbox.offline.train_each.count_cores", lambda: 2)
    monkeypatch.setattr(prototypes, "BATCHES", 1)
    options, jobs = TrainingOptions(0, 3, None, "auto", "default", False), {}
    audio, segments = synth.sing(0, 2, seed=0)
    for bird, gain in (("silent", 0), ("good", 1)):
        synth.write_recording(tmp_path / bird / "0.wav", gain * audio, segments)
        jobs[bird] = TrainingJob(find_labelled([tmp_path / bird]), None, options, [], [], None)
    outcomes = dict(train_each(jobs))
    assert "digital silence" in str(outcomes["silent"])
    assert outcomes["good"].model.manifest.labels == sorted({segment.label for segment in segments})
    assert len(stacked_steps) == (0 if stack_fails else 3)
    assert ("failed: CUDA out of memory. The CPU is used instead." in caplog.text) == stack_fails
