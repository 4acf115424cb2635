"""Closed loop: trigger on a syllable while it is being sung, and play a sound.

`trials` decides what triggers, from a `pattern`, a `pitch` and the `limits` on playback. `masking` marks
what a sound covered, and `pending` holds a syllable until both are known. `live.pipeline` puts them together.
"""
