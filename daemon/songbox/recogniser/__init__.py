"""Turns many boxes' streaming audio into syllables, through features, the network and the decoder."""

from songbox.recogniser.decoder import MAX_BEFORE
from songbox.recogniser.recogniser import OFFLINE_STEP_MS, Recogniser

__all__ = ["MAX_BEFORE", "OFFLINE_STEP_MS", "Recogniser"]
