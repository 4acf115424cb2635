"""Live birdsong syllable recognition."""
