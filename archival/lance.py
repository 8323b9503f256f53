"""All access to LanceDB. One table holds every scope: a row for each chunk, with the text on a passage's first row."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from memshelf.archival.passages import Content, Facts
from memshelf.base.errors import ConfigError, StoreError
from memshelf.base.store import Store

if TYPE_CHECKING:
    from memshelf.archival.vectors import Floats

_TABLE = "passages"
INDEXED_FROM = 10_000  # rows; a smaller table is scanned
_ROWS_PER_PARTITION = 1_000
_PROBES = 24
_UNTIDY_FRAGMENTS = 8
_UNTIDY_ROWS = 1_000  # not yet in the indexes
_ROWS_PER_FRAGMENT = 50_000  # so that compaction never rewrites the whole table
_KEEP_VERSIONS = timedelta(minutes=2)  # for readers that are partway through a query
_CACHE_BYTES = 400_000_000


class Where(NamedTuple):
    """The rows that an index may return."""

    scope: str
    among: Sequence[int] | None = None  # positions
    span: tuple[float, float] | None = None

    def sql(self) -> str:
        from lancedb.expr import lit

        conditions = [f"scope = {lit(self.scope).to_sql()}"]
        if self.among is not None:
            conditions.append(f"position IN ({','.join(map(str, self.among))})")
        if self.span:
            conditions.append(f"`at` BETWEEN {self.span[0]:f} AND {self.span[1]:f}")
        return " AND ".join(conditions)


class LanceArchive:
    """Creating one costs nothing: LanceDB is imported, and the table opened, at the first use."""

    def __init__(self, store: Store, location: str | None) -> None:
        self.location = resolve_location(store, location)
        self._table: Any = None

    def add(self, passages: Sequence[tuple[Facts, Content]], width: int) -> None:
        """Durably add those that are not there yet. Only the maintainer may call this."""
        with self._explained():
            table = self._open(create_with_width=width)
            held = table.search().where(_among([facts for facts, _ in passages])).select(["scope", "id"]).to_arrow()
            there = set(zip(held["scope"].to_pylist(), held["id"].to_pylist(), strict=True))
            if new := [(facts, content) for facts, content in passages if (facts.scope, facts.id) not in there]:
                table.add(_rows(new, width))

    def contents(self, passages: Sequence[Facts], *, vectors: bool = True) -> list[Content]:
        """The content of passages that have left the inbox, in the order asked."""
        if not passages:
            return []
        with self._explained():
            query = self._open().search().where(_among(passages) + ("" if vectors else " AND part = 0"))
            rows = (query if vectors else query.select(["scope", "id", "part", "text", "words"])).to_arrow()
        found = _contents(rows)
        if missing := [facts.id for facts in passages if (facts.scope, facts.id) not in found]:
            raise StoreError(
                f"The archive at {self._name} lacks passage {missing[0]}, which the store lists. "
                "Check that `archive` names this store's archive, or run `memshelf doctor`."
            )
        return [found[facts.scope, facts.id] for facts in passages]

    def chunks(self, scope: str) -> int:
        with self._explained():
            return int(self._open().count_rows(Where(scope).sql()))

    def nearest(self, where: Where, vector: "Floats", limit: int) -> list[int]:
        """The positions of the chunks that are nearest in meaning."""
        with self._explained():
            query = self._open().search(vector, vector_column_name="vector").distance_type("dot")
            # A filter may leave nothing in the nearest partitions, so then all are read.
            query = query.nprobes(_PROBES * max(1, limit // 100) if where.among is None else 1_000_000)
            return _positions(query.where(where.sql()).select(["position", "_distance"]).limit(limit))

    def matching(self, where: Where, terms: Sequence[str], limit: int) -> list[int]:
        """The positions of the passages that hold the terms, best first."""
        with self._explained():
            from lancedb.query import MatchQuery

            query = self._open().search(MatchQuery(" ".join(terms), "words"))
            return _positions(query.where(where.sql()).select(["position", "_score"]).limit(limit))

    def tidy(self) -> None:
        """Merge small files, drop old versions, and build or extend the indexes. Only the maintainer may call this."""
        with self._explained():
            from lancedb.index import FTS, Bitmap, BTree, IvfRq

            table = self._open()
            rows = table.count_rows()
            indexes = {index.columns[0]: index for index in table.list_indices()}
            behind = max((table.index_stats(index.name).num_unindexed_rows for index in indexes.values()), default=0)
            if behind >= _UNTIDY_ROWS or table.stats()["fragment_stats"]["num_fragments"] >= (
                _UNTIDY_FRAGMENTS + 2 * rows // _ROWS_PER_FRAGMENT
            ):
                table.optimize(
                    cleanup_older_than=_KEEP_VERSIONS,
                    compaction_options={"target_rows_per_fragment": _ROWS_PER_FRAGMENT},
                )
            if rows < INDEXED_FROM:
                return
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

    def forget_handle(self) -> None:
        """Open the table afresh at the next use, because it may have been replaced."""
        self._table = None

    def _open(self, create_with_width: int | None = None) -> Any:
        if self._table is None:
            os.environ.setdefault("LANCEDB_LOG", "error")
            import lancedb

            options = {}
            if "://" not in self.location:
                options["local_fsync"] = "true"  # off by default, and ignored if given to `connect`
                if create_with_width is not None:
                    Path(self.location).mkdir(mode=0o700, parents=True, exist_ok=True)
                elif not Path(self.location).is_dir():
                    raise FileNotFoundError("there is no such folder")
            session = lancedb.Session(index_cache_size_bytes=_CACHE_BYTES, metadata_cache_size_bytes=_CACHE_BYTES // 8)
            database = lancedb.connect(self.location, read_consistency_interval=timedelta(0), session=session)
            if create_with_width is not None and _TABLE not in database.list_tables().tables:
                database.create_table(_TABLE, schema=_rows([], create_with_width).schema, storage_options=options)
            self._table = database.open_table(_TABLE, storage_options=options)
        return self._table

    @property
    def _name(self) -> str:
        return _without_secrets(self.location)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, ValueError) as error:
            self._table = None
            raise StoreError(
                f"The archive at {self._name} failed: {_without_secrets(str(error)):.400}. New passages wait safely "
                "in the store. Check that the archive can be reached and has room, or run `memshelf doctor`."
            ) from None  # the cause may quote a signed request


def resolve_location(store: Store, location: str | None) -> str:
    if location is None:
        if store.folder is None:
            raise ConfigError("A PostgreSQL store needs `archive`: an s3:// URL, or a folder that all workers share.")
        return str(store.folder / "archive")
    if "://" not in location:
        return str(Path(location).expanduser().resolve())
    if not re.fullmatch(r"s3://[^@?]+", location):
        raise ConfigError("`archive` must be a folder or s3://bucket/prefix. Keys go in the AWS_* variables.")
    return location


def _without_secrets(text: str) -> str:
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        if secret := os.environ.get(name):
            text = text.replace(secret, "***")
    return re.sub(r"(?<=://)[^/@\s]+@", "***@", text)


def _among(passages: Sequence[Facts]) -> str:
    """A filter that covers the passages. With several scopes it may cover others too."""
    from lancedb.expr import lit

    scopes = ",".join(lit(scope).to_sql() for scope in {facts.scope for facts in passages})
    return f"scope IN ({scopes}) AND position IN ({','.join({str(facts.position) for facts in passages})})"


def _positions(query: Any) -> list[int]:
    return list(dict.fromkeys(query.to_arrow()["position"].to_pylist()))


def _rows(passages: Sequence[tuple[Facts, Content]], width: int) -> Any:
    import numpy as np
    import pyarrow as pa

    rows = [
        (facts, part, None if part else content)
        for facts, content in passages
        for part in range(len(content.vectors) // (4 * width) if width else 1)
    ]
    columns = {
        "scope": pa.array([facts.scope for facts, _, _ in rows], pa.string()),
        "id": pa.array([facts.id for facts, _, _ in rows], pa.string()),
        "position": pa.array([facts.position for facts, _, _ in rows], pa.int64()),
        "at": pa.array([facts.at for facts, _, _ in rows], pa.float64()),
        "part": pa.array([part for _, part, _ in rows], pa.int32()),
        "text": pa.array([content and content.text for _, _, content in rows], pa.large_string()),
        "words": pa.array([content and content.words for _, _, content in rows], pa.large_string()),
    }
    if width:
        numbers = np.frombuffer(b"".join(content.vectors for _, content in passages), np.float32)
        columns["vector"] = pa.FixedSizeListArray.from_arrays(numbers, width)
    return pa.table(columns)


def _contents(rows: Any) -> dict[tuple[str, str], Content]:
    """Rows joined up into passages, by scope and id."""
    rows = rows.sort_by("part")
    vectors = rows["vector"].combine_chunks() if "vector" in rows.column_names and len(rows) else None
    matrix = None if vectors is None else vectors.flatten().to_numpy().reshape(len(rows), -1)
    found: dict[tuple[str, str], Content] = {}
    columns = (rows[name].to_pylist() for name in ("scope", "id", "text", "words"))
    for row, (scope, passage_id, text, words) in enumerate(zip(*columns, strict=True)):
        vector = b"" if matrix is None else matrix[row].tobytes()
        if text is None:
            text, words, earlier = found[scope, passage_id]
            vector = bytes(earlier) + vector
        found[scope, passage_id] = Content(text, words, vector)
    return found
