"""Audio in, syllables out: features, the network and the decoder, streaming, for many boxes at once."""

from songbox.recogniser.decoder import MAX_BEFORE
from songbox.recogniser.recogniser import OFFLINE_STEP_MS, Recogniser

__all__ = ["MAX_BEFORE", "OFFLINE_STEP_MS", "Recogniser"]
