"""The command line: parse the flags, call the pipeline, and word its errors for a terminal."""

from shelfcast.cli.dispatch import main

__all__ = ["main"]
