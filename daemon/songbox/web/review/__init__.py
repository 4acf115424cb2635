"""`songbox review`: a page for correcting labels.

The page (static/) sends edits to api.py. edits.py turns each into changes of syllables, and session.py saves
those before it accepts them. similarity.py finds the doubtful syllables.
"""
