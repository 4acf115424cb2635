"""Saves song: `detector` finds it, `tape` cuts it out, `archive` writes it and `shelf` reads it back."""
