"""The SQLite database: `writer` fills it, and `history`, `replay` and `export` read it."""
