"""Labelling and scoring recordings that are already on disk."""
