"""The one exception that users are meant to see."""


class SongboxError(Exception):
    """A fault that the user can mend. The message names the file or key, the cause and the fix."""
