"""From syllables to bouts, and from bouts to counts of syllables and transitions."""
