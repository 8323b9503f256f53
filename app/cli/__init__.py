"""The `memshelf` command. Each module here adds its commands, and imports the library only when one runs."""

from memshelf.cli.common import main

__all__ = ["main"]
