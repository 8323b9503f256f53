"""Keeps a LanceDB table quick: merges small files, drops old versions, and builds or extends the indexes."""

from datetime import timedelta
from typing import Any

# Compaction rewrites only the fragments that are short of these rows: few in a small table, more in a large one.
_ROWS_PER_FRAGMENT, _LARGE_FROM, _ROWS_PER_LARGE_FRAGMENT = 4_000, 200_000, 50_000
_ROWS_PER_PARTITION = 1_000
_UNTIDY_FRAGMENTS = 8
_UNTIDY_ROWS = 1_000  # not yet in the indexes
_KEEP_VERSIONS = timedelta(minutes=2)  # for readers that are partway through a query


def tidy(table: Any, indexed_from: int, keep_versions: timedelta = _KEEP_VERSIONS) -> bool:
    """Returns whether it replaced files, whose cached copies are then of no use."""
    from lancedb.index import FTS, Bitmap, BTree, IvfRq

    rows = table.count_rows()
    indexes = {index.columns[0]: index for index in table.list_indices()}
    behind = max((table.index_stats(index.name).num_unindexed_rows for index in indexes.values()), default=0)
    fragments = table.stats()["fragment_stats"]["num_fragments"]
    target = _ROWS_PER_FRAGMENT if rows < _LARGE_FROM else _ROWS_PER_LARGE_FRAGMENT
    is_untidy: bool = behind >= _UNTIDY_ROWS or fragments >= _UNTIDY_FRAGMENTS + 2 * rows // target
    if is_untidy:
        options = {"target_rows_per_fragment": target}
        table.optimize(cleanup_older_than=keep_versions, compaction_options=options)
    if rows < indexed_from:
        return is_untidy
    # The terms are memshelf's own, so that large and small archives match the same words.
    as_given = dict.fromkeys(["lower_case", "stem", "remove_stop_words", "ascii_folding"], False)
    words = FTS(base_tokenizer="whitespace", max_token_length=None, **as_given)
    for column, config in {"words": words, "scope": Bitmap(), "position": BTree(), "at": BTree()}.items():
        if column not in indexes:
            table.create_index(column, config=config)
    if "vector" in table.schema.names:
        # The name records how many rows the partitions were trained on. Four times as many train them again.
        old = indexes.get("vector")
        if old is None or rows >= 4 * int(old.name.rpartition("_")[2]):
            partitions = min(rows // _ROWS_PER_PARTITION + 1, int(rows**0.5))
            config = IvfRq(distance_type="dot", num_partitions=partitions, sample_rate=64, max_iterations=20)
            table.create_index("vector", config=config, name=f"vector_{rows}")
            if old is not None:
                table.drop_index(old.name)
    return is_untidy
