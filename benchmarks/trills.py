"""A canary's trills: learn from the first two thirds of each run of a syllable, and score the rest."""

import itertools
import math

import numpy as np
from accuracy import SEEDS, over_seeds, run_peer
from common import SONG, load, trained

from songbox.demo.synth import write_recording
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment


def trills(work):
    train, test = split(work / "song" / "canary")
    models = [trained(work, f"canary-{seed}", train, "--seed", seed) for seed in SEEDS]
    return {"songbox": over_seeds(models, test), "tweetynet": run_peer("tweetynet", train, test, work)}


def split(folder):
    """Write the starts of all runs as one recording, and the whole recordings with those starts as `?`."""
    pieces, rows, at_s = [], [], 0
    for number, (audio, truth) in enumerate(load(SONG / "canary-llb3" / "train")):
        middles = [(a.offset_s + b.onset_s) / 2 for a, b in itertools.pairwise(truth)]
        edges, scored, first = [0, *middles, len(audio) / SAMPLE_RATE], [], 0
        for _, run in itertools.groupby(segment.label for segment in truth):
            length = len(list(run))
            cut = first + math.ceil(2 * length / 3)
            start, end = (round(edges[index] * SAMPLE_RATE) for index in (first, cut))
            shift_s = at_s - start / SAMPLE_RATE
            rows += [Segment(on + shift_s, off + shift_s, name) for on, off, name in truth[first:cut]]
            pieces.append(audio[start:end])
            at_s += (end - start) / SAMPLE_RATE
            scored += [Segment(edges[first], edges[cut], UNKNOWN), *truth[cut : first + length]]
            first += length
        write_recording(folder / "rest" / f"{number}.flac", audio, scored)
    write_recording(folder / "starts" / "all.flac", np.concatenate(pieces), rows)
    return folder / "starts", folder / "rest"
