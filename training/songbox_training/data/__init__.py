"""Turns labelled recordings into augmented batches."""
