"""Finds a bird's syllable types in unlabelled recordings. Start at `discover` in `discover.py`."""
