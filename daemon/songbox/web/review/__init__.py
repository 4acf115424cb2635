"""`songbox review`: a page for correcting labels.

The page (static/) sends edits to api.py. edits.py turns each into changes of marks, and session.py saves
those before it accepts them. likeness.py and ordering.py say which syllables are doubtful.
"""
