"""Passages as Arrow rows: one for each chunk, with the text on a passage's first row."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from memshelf.archival.storage.record import Content, Facts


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


def covering(passages: Sequence[Facts]) -> str:
    """A filter that covers the passages. With several scopes it may cover others too."""
    from lancedb.expr import lit

    scopes = ",".join(lit(scope).to_sql() for scope in {facts.scope for facts in passages})
    return f"scope IN ({scopes}) AND position IN ({','.join({str(facts.position) for facts in passages})})"


def values(rows: Any, *columns: str) -> list[Any]:
    """A tuple of these columns for each row."""
    return list(zip(*(rows[name].to_pylist() for name in columns), strict=True))


def to_rows(passages: Sequence[tuple[Facts, Content]], width: int) -> Any:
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


def to_contents(rows: Any) -> dict[tuple[str, str], Content]:
    """Rows joined up into passages, by scope and id. A row that is there twice counts once."""
    vectors = rows["vector"].combine_chunks() if "vector" in rows.column_names and len(rows) else None
    matrix = None if vectors is None else vectors.flatten().to_numpy().reshape(len(rows), -1)
    texts, chunks = {}, dict[tuple[str, str], dict[int, bytes]]()
    for row, (scope, passage_id, part, text, words) in enumerate(values(rows, "scope", "id", "part", "text", "words")):
        chunks.setdefault((scope, passage_id), {})[part] = b"" if matrix is None else matrix[row].tobytes()
        if not part:
            texts[scope, passage_id] = text, words
    return {
        key: Content(text, words, b"".join([chunks[key][part] for part in sorted(chunks[key])]))
        for key, (text, words) in texts.items()
    }
