"""What songbox's pages share: a guarded server, pictures and snippets of sound, styles and scripts."""
