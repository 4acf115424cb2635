"""Saves song as audio: `detector` finds it, `tape` cuts it out, and `archive` writes the files."""
