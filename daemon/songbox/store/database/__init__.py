"""The SQLite database: `writer` fills it, and `state`, `replay` and `export` read it."""
