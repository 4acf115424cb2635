"""Closed loop: trigger on a syllable while it is being sung, and play a sound.

`trials` decides, from a `pattern`, a `pitch` and the `ledger` of the last minute. It runs in a process for
each card (`loop`), and each output card has another (`speaker`). The daemon's `crew` keeps those processes
running, and `masking` marks what their sound hid.
"""
