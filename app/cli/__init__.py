"""The `memshelf` command. Each module here adds its commands, and imports the library only when one runs."""

from importlib import import_module
from pkgutil import iter_modules

from memshelf.cli.common import main

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

__all__ = ["main"]
