"""Fitting the parts of a model: weights, grammar and decoder settings."""
