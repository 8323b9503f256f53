"""Passages as Arrow rows: one for each chunk, with the text on a passage's first row.

The column `scope` holds the owner. It keeps that name so that no release has to rewrite users' archives.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from memshelf.archival.storage.record import Content, StoredRecord


class Where(NamedTuple):
    """The rows that an index may return."""

    owner: str
    among: Sequence[int] | None = None  # positions
    span: tuple[float, float] | None = None

    def sql(self) -> str:
        from lancedb.expr import lit

        conditions = [f"scope = {lit(self.owner).to_sql()}"]
        if self.among is not None:
            conditions.append(f"position IN ({','.join(map(str, self.among))})")
        if self.span:
            conditions.append(f"`at` BETWEEN {self.span[0]:f} AND {self.span[1]:f}")
        return " AND ".join(conditions)


def covering(passages: Sequence[StoredRecord]) -> str:
    """A filter that covers the passages. With several owners it may cover others too."""
    from lancedb.expr import lit

    owners = ",".join(lit(owner).to_sql() for owner in {record.owner for record in passages})
    return f"scope IN ({owners}) AND position IN ({','.join({str(record.position) for record in passages})})"


def values(rows: Any, *columns: str) -> list[Any]:
    """A tuple of these columns for each row."""
    return list(zip(*(rows[name].to_pylist() for name in columns), strict=True))


def to_rows(passages: Sequence[tuple[StoredRecord, Content]], width: int) -> Any:
    import numpy as np
    import pyarrow as pa

    rows = [
        (record, part, None if part else content)
        for record, content in passages
        for part in range(len(content.vectors) // (4 * width) if width else 1)
    ]
    columns = {
        "scope": pa.array([record.owner for record, _, _ in rows], pa.string()),
        "id": pa.array([record.id for record, _, _ in rows], pa.string()),
        "position": pa.array([record.position for record, _, _ in rows], pa.int64()),
        "at": pa.array([record.at for record, _, _ in rows], pa.float64()),
        "part": pa.array([part for _, part, _ in rows], pa.int32()),
        "text": pa.array([content and content.text for _, _, content in rows], pa.large_string()),
        "words": pa.array([content and content.words for _, _, content in rows], pa.large_string()),
    }
    if width:
        numbers = np.frombuffer(b"".join(content.vectors for _, content in passages), np.float32)
        columns["vector"] = pa.FixedSizeListArray.from_arrays(numbers, width)
    return pa.table(columns)


def to_contents(rows: Any) -> dict[tuple[str, str], Content]:
    """Rows joined up into passages, by owner and id. A row that is there twice counts once."""
    vectors = rows["vector"].combine_chunks() if "vector" in rows.column_names and len(rows) else None
    matrix = None if vectors is None else vectors.flatten().to_numpy().reshape(len(rows), -1)
    texts, chunks = {}, dict[tuple[str, str], dict[int, bytes]]()
    for row, (owner, passage_id, part, text, words) in enumerate(values(rows, "scope", "id", "part", "text", "words")):
        chunks.setdefault((owner, passage_id), {})[part] = b"" if matrix is None else matrix[row].tobytes()
        if not part:
            texts[owner, passage_id] = text, words
    return {
        key: Content(text, words, b"".join([chunks[key][part] for part in sorted(chunks[key])]))
        for key, (text, words) in texts.items()
    }
