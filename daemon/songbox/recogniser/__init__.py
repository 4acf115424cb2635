"""Turns many boxes' streaming audio into syllables, through features, the network and the decoder."""

from songbox.recogniser.decoder import MAX_PREVIOUS_SYLLABLES
from songbox.recogniser.recogniser import OFFLINE_STEP_MS, Recogniser

__all__ = ["MAX_PREVIOUS_SYLLABLES", "OFFLINE_STEP_MS", "Recogniser"]
