"""All access to LanceDB. One table holds every owner, and the SQL store says which table that is."""

import os
import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from memshelf.archival.storage.lance_rows import Where, covering, to_contents, to_rows, values
from memshelf.archival.storage.lance_threads import outlive_main_thread
from memshelf.archival.storage.lance_tidying import tidy
from memshelf.archival.storage.record import Content, Key, StoredRecord
from memshelf.base.errors import ConfigError, StoreError
from memshelf.base.store.database import Place, Store
from memshelf.base.store.properties import get_property, set_property

if TYPE_CHECKING:
    from memshelf.archival.embedding.vectors import Floats

Result = TypeVar("Result")

TABLE_PROPERTY = "table"
INDEXED_FROM = 10_000  # rows; a smaller table is scanned

_PROBES = 24
_CACHE_BYTES = 400_000_000
_ON_DISK = {"local_fsync": "true"}  # off by default, and ignored if given to `connect`
# Object storage that is silent for `read_timeout` is given up on, but LanceDB asks six times. That clock also runs
# throughout an upload, so writes go without it, and are made only after a read has been answered.
_S3_READS = {"client_max_retries": "3", "client_retry_timeout": "2", "connect_timeout": "3s", "read_timeout": "3s"}
_S3_WRITES = {"client_max_retries": "3", "client_retry_timeout": "10", "connect_timeout": "5s", "read_timeout": "1h"}


class MissingPassageError(StoreError):
    """The store lists a passage that LanceDB lacks: it was purged a moment ago, or the archive is damaged."""


class LanceArchive:
    """Creating one costs nothing: LanceDB is imported, and the table opened, at the first use."""

    def __init__(self, store: Store, location: Place | None) -> None:
        self._store = store
        self.location = resolve_location(store, location)
        self.folder = None if "://" in self.location else Path(self.location)
        self.name = _without_secrets(self.location)
        self._read_options = _ON_DISK if self.folder else _unless_in_environment(_S3_READS)
        self._write_options = _ON_DISK if self.folder else _unless_in_environment(_S3_WRITES)
        self._handle: tuple[tuple[str, int], Any] | None = None  # the table's name and the store's generation, and it

    def add(self, passages: Sequence[tuple[StoredRecord, Content]], width: int) -> None:
        """Durably add those that are not there yet. Only the maintainer may call this."""

        def add_new(table: Any) -> None:
            held = (
                table.search().where(covering([record for record, _ in passages])).select(["scope", "id", "position"])
            )
            there = set(values(held.to_arrow(), "scope", "id", "position"))
            if new := [pair for pair in passages if (pair[0].owner, pair[0].id, pair[0].position) not in there]:
                rows = to_rows(new, width)
                self._store.confirm_maintainer()
                self._for_writing(table).add(rows)

        if self.table_name() is None:
            # The first half is the store's own, and is kept by every table that replaces this one.
            self.create(name := f"passages_{secrets.token_hex(4)}_first", width)
            with self._store.write() as connection:
                set_property(connection, TABLE_PROPERTY, name)
        self.using(add_new)

    def find(self, passages: Sequence[StoredRecord], *, vectors: bool = True) -> dict[Key, Content]:
        """The content of those passages that are here, by owner and id."""

        def read(table: Any) -> Any:
            query = table.search().where(covering(passages) + ("" if vectors else " AND part = 0"))
            return (query if vectors else query.select(["scope", "id", "part", "text", "words"])).to_arrow()

        return to_contents(self.using(read)) if passages else {}

    def contents(self, passages: Sequence[StoredRecord], *, vectors: bool = True) -> list[Content]:
        """The content of passages that have left the inbox, in the order asked."""
        found = self.find(passages, vectors=vectors)
        if missing := [record.id for record in passages if (record.owner, record.id) not in found]:
            raise MissingPassageError(
                f"The archive at {self.name} lacks passage {missing[0]}, which the store lists. Run `memshelf doctor`."
            )
        return [found[record.owner, record.id] for record in passages]

    def with_text(self, listed: Sequence[StoredRecord]) -> list[StoredRecord]:
        """The archived records, each with its text: the one that it has from the inbox, or else from here."""
        moved = iter(self.contents([record for record in listed if not record.text], vectors=False))
        return [record if record.text else record._replace(text=next(moved).text) for record in listed]

    def chunks(self, owner: str) -> int:
        return self.using(lambda table: int(table.count_rows(Where(owner).sql())))

    def nearest(self, where: Where, vector: "Floats", limit: int) -> list[int]:
        """The positions of the chunks that are nearest in meaning."""

        def ask(table: Any) -> list[int]:
            query = table.search(vector, vector_column_name="vector").distance_type("dot")
            # A filter may leave nothing in the nearest partitions, so then all are read.
            query = query.nprobes(_PROBES * max(1, limit // 100) if where.among is None else 1_000_000)
            return _positions(query.where(where.sql()).select(["position", "_distance"]).limit(limit))

        return self.using(ask)

    def matching(self, where: Where, terms: Sequence[str], limit: int) -> list[int]:
        """The positions of the passages that hold the terms, best first."""

        def ask(table: Any) -> list[int]:
            from lancedb.query import MatchQuery

            query = table.search(MatchQuery(" ".join(terms), "words"))
            return _positions(query.where(where.sql()).select(["position", "_score"]).limit(limit))

        return self.using(ask)

    def tidy(self, unread: Any = None) -> None:
        """Tidy the table, or one that has no readers yet. Only the maintainer may call this."""
        if unread is not None:
            tidy(unread, INDEXED_FROM, keep_versions=timedelta(seconds=1))
        elif self.using(lambda table: tidy(self._for_writing(table), INDEXED_FROM)):
            self.forget_handle()

    def forget_handle(self) -> None:
        """Let go of the open table, and of what LanceDB has cached from it."""
        self._handle = None

    def table_name(self) -> str | None:
        """None until the first drain."""
        with self._store.read() as connection:
            return get_property(connection, TABLE_PROPERTY)

    def using(self, work: Callable[[Any], Result]) -> Result:
        """Run `work` on the table, and again on its successor if it was replaced meanwhile."""
        while True:
            with self._store.read() as connection:
                name, generation = get_property(connection, TABLE_PROPERTY), connection.info["generation"]
            if name is None:
                raise StoreError("The store lists archived passages but no table for them. Run `memshelf doctor`.")
            try:
                with self.explained():
                    handle = self._handle
                    if handle is None or handle[0] != (name, generation):
                        table = self._connect().open_table(name, storage_options=self._read_options)
                        handle = self._handle = (name, generation), table
                    return work(handle[1])
            except StoreError:
                if self.table_name() == name:
                    raise

    def open(self, name: str) -> Any:
        """A handle of the caller's own, which may be written to."""
        with self.explained():
            return self._connect().open_table(name, storage_options=self._write_options)

    def create(self, name: str, width: int) -> Any:
        self._store.confirm_maintainer()  # or the folder of a store that has moved would be made again
        with self.explained():
            if self.folder:
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._connect().create_table(name, schema=to_rows([], width).schema, storage_options=self._write_options)
        return self.open(name)

    def tables(self) -> list[str]:
        """The store's tables that are here: the one in use, and any that a rebuild has begun or has replaced."""
        if (name := self.table_name()) is None or (self.folder and not self.folder.is_dir()):
            return []
        with self.explained():
            return [each for each in self._connect().list_tables() if each.startswith(family_of(name))]

    def spare_tables(self) -> list[str]:
        """Those besides the one in use. Some object stores go on listing a deleted table's empty folders."""
        found = []
        for name in set(self.tables()) - {self.table_name()}:
            with suppress(StoreError):
                if self.folder or self.open(name) is not None:
                    found.append(name)
        return found

    def drop(self, name: str) -> None:
        self._store.confirm_maintainer()
        with self.explained():
            self._connect().drop_table(name)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Surround every use of LanceDB with this."""
        os.environ.setdefault("LANCEDB_LOG", "error")  # read once, at import; LanceDB has no other setting for it
        try:
            outlive_main_thread()
            yield
        except (OSError, RuntimeError, ValueError) as error:
            if isinstance(error, ConfigError):
                raise
            self._handle = None
            cause = re.sub(r", /\S+\.rs:\d+:\d+", "", _without_secrets(str(error)))  # places in LanceDB's own source
            if re.search(r"kind: (Connect|Timeout)\b|error sending request", cause):
                cause = "the object storage does not answer"
            raise StoreError(
                f"The archive at {self.name} failed: {cause:.400}. New passages wait safely in the store. Check that "
                "`archive` names this store's archive and that it can be reached and has room, "
                "or run `memshelf doctor`."
            ) from None  # the cause may quote a signed request

    def _for_writing(self, table: Any) -> Any:
        return table if self.folder else self.open(table.name)

    def _connect(self) -> Any:
        import lancedb

        if self.folder and not self.folder.is_dir():  # LanceDB would make it
            raise FileNotFoundError("there is no such folder")
        session = lancedb.Session(index_cache_size_bytes=_CACHE_BYTES, metadata_cache_size_bytes=_CACHE_BYTES // 8)
        return lancedb.connect(
            self.location, read_consistency_interval=timedelta(0), session=session, storage_options=self._read_options
        )


def family_of(table: str) -> str:
    """How the names of all the tables of one store begin."""
    return table[: table.rindex("_") + 1]


def resolve_location(store: Store, given: Place | None) -> str:
    location = os.fspath(given or os.environ.get("MEMSHELF_ARCHIVE", ""))
    if not location:
        if store.folder is None:
            raise ConfigError("A PostgreSQL store needs `archive`: an s3:// URL, or a folder that all workers share.")
        return str(store.folder / "archive")
    if not re.match(r"s3:|\w+://", location):
        return str(Path(location).expanduser().resolve())
    if not re.fullmatch(r"s3://[^@?:/]+(/[^@?]*)?", location):
        raise ConfigError("`archive` must be a folder or s3://bucket/prefix. Keys go in the AWS_* variables.")
    return location


def _unless_in_environment(options: dict[str, str]) -> dict[str, str]:
    """An operator's AWS_READ_TIMEOUT, and the like, would otherwise lose to our options."""
    return {name: os.environ.get(f"AWS_{name.upper()}", value) for name, value in options.items()}


def _without_secrets(text: str) -> str:
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        if secret := os.environ.get(name):
            text = text.replace(secret, "***")
    # S3 explains a refusal by quoting the request, with whichever keys were used, after the code and the message.
    text = re.sub(r"(?s)(?<=</Message>).*", "", text)
    return re.sub(r"(?<=://)[^/@\s]+@", "***@", text)


def _positions(query: Any) -> list[int]:
    return list(dict.fromkeys(query.to_arrow()["position"].to_pylist()))
