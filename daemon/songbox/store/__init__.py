"""All that the daemon writes to its state folder: the `database`, the `song` and its `models`."""
