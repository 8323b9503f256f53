"""Moving text in and out: backups, Letta's agents, and the files that people already have.

Imports run from left to right: importing, letta_import, backup/, letta/, files/, disk, reporting.
"""

from memshelf.transfer.backup.export import export_memory
from memshelf.transfer.files.adding import add_files
from memshelf.transfer.importing import import_memory

__all__ = ["add_files", "export_memory", "import_memory"]
