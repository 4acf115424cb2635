"""The daemon's page.

Only `api`, `allowance` and `strip` run in the daemon, on the server's threads. Whatever reads the disk or
fits a grammar (`bouts`, `syntax`, `hours`) runs in the process of the `clerk`.
"""
