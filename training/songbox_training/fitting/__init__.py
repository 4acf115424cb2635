"""Fits a model's weights, grammar and decoder settings."""
