"""Recordings and label files on disk."""
