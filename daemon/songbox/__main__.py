"""`python -m songbox`."""

from songbox.cli import main

main()
