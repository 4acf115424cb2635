"""Several birds' networks, trained as one stack. The CPU stands in for the GPU."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import Pipe

import pytest
import torch

from songbox.model.manifest import PARTS
from songbox_training.data.batches import Batch
from songbox_training.fitting import stacked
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


def test_every_bird_is_told_why_the_stack_failed(monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.\nMore advice")

    monkeypatch.setattr(stacked.StackedLearner, "_loss", fail)
    for future in learn_in_stack([make_bird(2, 70), make_bird(3, 60)]):
        with pytest.raises(stacked.StackError, match=r"failed: CUDA out of memory\.$"):
            future.result()
