"""Work on recordings that are already on disk: labelling, scoring, training and rehearsing."""

TRAINING_STEPS = 2200
"""The default. It is defined here so that `--help` can show it without loading the trainer."""
