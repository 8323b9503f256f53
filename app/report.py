"""The size report."""

from dataclasses import dataclass

from memshelf.archival.archive import Summary
from memshelf.blocks.health import Sizes


@dataclass(frozen=True)
class Report(Sizes):
    archive: Summary
