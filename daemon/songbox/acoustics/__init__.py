"""Pitch and the other measures of how a syllable sounds."""
