"""Saved song: `detector` finds it, `recorder` cuts it out, `writer` writes it and `index` finds it again."""
