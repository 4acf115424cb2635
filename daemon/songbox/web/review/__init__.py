"""`songbox review`: a page for correcting labels.

The page (static/) sends edits to api.py. edits.py turns each into changes of syllables, and session.py saves
those before it accepts them. similarity.py finds the doubtful syllables.
In saved song, picking.py chooses the syllables to show, and excerpts.py keeps them.
"""
