"""Lines a neural recording's clock up with songbox's. docs/reference/sync.md describes the method."""
