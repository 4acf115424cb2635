"""Plumbing that knows nothing of birds."""
