"""Trains models and discovers syllable types. Only this package needs torch."""
