"""The `memshelf` command."""

from importlib import import_module
from pkgutil import iter_modules

from memshelf.cli import commands
from memshelf.cli.common import main

for _module in iter_modules(commands.__path__):
    import_module(f"{commands.__name__}.{_module.name}")

__all__ = ["main"]
