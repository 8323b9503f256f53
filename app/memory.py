"""`Memory`: the one object that hands out the rest."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

from memshelf.admin.report import PrintableReport
from memshelf.archival.archive import Archive
from memshelf.archival.embedding.embedders import Embedder, EmbedderSettings, get_embedder
from memshelf.base.background import Loop
from memshelf.base.clock import Clock, system_clock
from memshelf.base.errors import ConfigError
from memshelf.base.llm import Llm
from memshelf.base.quantities import Duration, Importance, parse_duration
from memshelf.base.store.database import Place, Store, open_store
from memshelf.base.text import check_name
from memshelf.base.tokens import TokenCounter, count_tokens
from memshelf.blocks.api import working_set
from memshelf.blocks.api.archive import ArchiveHandle, new_passage
from memshelf.blocks.api.blocks import Blocks
from memshelf.blocks.api.entries import Entries
from memshelf.blocks.api.health import report
from memshelf.blocks.api.selection import Strategy, render_within
from memshelf.blocks.api.task_state import TaskState
from memshelf.blocks.definitions.llm_endpoint import EndpointLlm
from memshelf.blocks.definitions.loading import Source, load_definitions
from memshelf.blocks.definitions.settings import Definitions, EmbedderChoice
from memshelf.blocks.engine.core import Core
from memshelf.blocks.engine.snapshot import stored_definitions
from memshelf.blocks.model.action import Action
from memshelf.blocks.model.record import Record
from memshelf.blocks.model.rendering import Meter
from memshelf.blocks.model.view import View
from memshelf.conversations.conversation import list_conversations
from memshelf.conversations.log.conversations import Listing
from memshelf.tools.catalog import TOOLS
from memshelf.tools.conversation import Conversation
from memshelf.tools.declaration import Arguments
from memshelf.tools.providers import Json, Provider
from memshelf.tools.toolbox import Choice, Toolbox, ToolResult, choose_tools

if TYPE_CHECKING:
    from memshelf.admin.purge.target import Purged
    from memshelf.archival.upkeep.checkup import Finding


class Memory:
    """One agent's memory. It is thread-safe, and many processes may open the same store.

    Args:
        definitions: A YAML file or a dict. None takes the ones that the agent was last opened with.
        store: A folder or a postgresql:// URL. By default $MEMSHELF_STORE, or else `.memshelf`.
        agent: Whose memory this is. Agents in one store see only their own, and shared blocks.
        archive: A folder or an s3:// URL for LanceDB. By default $MEMSHELF_ARCHIVE, or else inside the store.
        clock: Returns the time, as an aware datetime.
        rethinker: In place of the definitions' `llm`, any function from a prompt to its answer.
        embedder: In place of the definitions' `embedder`: the same setting, or an object with `name` and `embed`.
        token_counter: In place of tiktoken, a function from text to its number of tokens.
        lazy: Apply changed definitions at the first read or write instead of now, so that a dry run can show them.
    """

    def __init__(
        self,
        definitions: Source | None = "blocks.yaml",
        store: Place | None = None,
        agent: str = "default",
        *,
        archive: Place | None = None,
        clock: Clock | None = None,
        rethinker: Llm | None = None,
        embedder: Embedder | Mapping[str, Any] | str | None = None,
        token_counter: TokenCounter | None = None,
        lazy: bool = False,
    ) -> None:
        self.agent = check_name(agent, "The agent's name")
        loaded = None if definitions is None else load_definitions(definitions)
        opened = open_store(store)
        loaded = loaded or _last_definitions(opened, agent)
        self.core = Core(
            opened,
            Archive(opened, archive, _choose_embedder(loaded, embedder)),
            View(agent, "", loaded),
            clock=clock or system_clock,
            meter=Meter(token_counter or count_tokens),
            rethinker=rethinker or (EndpointLlm(loaded.llm, loaded.rethink_timeout) if loaded.llm else None),
        )
        self.blocks = Blocks(self.core)
        self.entries = Entries(self.core)
        self.archive = ArchiveHandle(self.core)
        self._all_tools = Toolbox(self.core, TOOLS.values())
        self._loops: list[Loop] = []
        if not lazy:
            self.core.open()

    def render(self, strategy: Strategy = "balanced", max_tokens: int | None = None) -> str:
        """The blocks as text for the system prompt. With `max_tokens`, only the best entries that fit."""
        return render_within(self.core.read(), self.core.meter, strategy, max_tokens)

    def tools(self, provider: Provider = "openai", groups: Choice = None, *, strict: bool = False) -> list[Json]:
        """The tools' declarations, in the provider's form. `groups` names groups or tools, or is "all"."""
        return self.toolbox(groups).schemas(provider, strict=strict)

    def toolbox(self, groups: Choice = None) -> Toolbox:
        """Those tools alone: its `call` refuses the others."""
        return Toolbox(self.core, choose_tools(self.core, groups))

    def call(self, name: str, arguments: Arguments = None) -> ToolResult:
        """Run any tool, with a dict or the model's JSON. A mistake comes back as an error result."""
        return self._all_tools.call(name, arguments)

    async def acall(self, name: str, arguments: Arguments = None) -> ToolResult:
        return await self._all_tools.acall(name, arguments)

    def maintain(self, *, dry_run: bool = False) -> list[Action]:
        """Apply whatever is due, and move the inbox into LanceDB. Returns the monitor's actions."""
        if dry_run:
            return self.core.plan().actions
        actions = self.core.change("maintain").actions
        self.archive.maintain()
        return actions

    def maintain_every(self, interval: Duration) -> Loop:
        """Run `maintain` in the background, until the loop is stopped or this memory is closed."""
        self._loops.append(Loop("maintenance", self.maintain, parse_duration(interval)))
        return self._loops[-1]

    def subscribe(self, listener: Callable[[Action], object]) -> Callable[[], None]:
        """Call `listener` with each action taken through this object, once saved. Returns the way to unsubscribe."""
        self.core.listeners.append(listener)
        return lambda: self.core.listeners.remove(listener)

    def report(self) -> PrintableReport:
        """Sizes, health and warning signs. It prints well with rich."""
        return PrintableReport(**vars(report(self.core)))

    def search(self, query: str, top_k: int = 10, **filters: Any) -> list[Record]:
        """Search open blocks, parked blocks and the archive at once. It takes `archive.search`'s filters."""
        return self.entries.search(query, top_k, **filters)

    def remember(
        self,
        text: str,
        importance: Importance | None = None,
        tags: str | Iterable[str] | None = None,
        metadata: Mapping[str, Any] | None = None,
        ttl: Duration | None = None,
    ) -> str:
        """Store text in the archive and in the block of `kind: working`. Returns its id."""
        passage = new_passage(self.core, text, tags, metadata=metadata, importance=importance, ttl=ttl)
        working_set.remember(self.core, passage)
        return passage.id

    def recall(
        self, query: str, timeframe: Duration | None = None, top_k: int = working_set.RECALLED, **filters: Any
    ) -> list[Record]:
        """Search the archive, and load the hits into the block of `kind: working`."""
        return working_set.recall(self.core, query, top_k, timeframe=timeframe, **filters)[0]

    def state(self, label: str, job: str | None = None) -> TaskState:
        """The fields of a block of `kind: state`. From now on this thread's prompt and tools show that job's."""
        state = TaskState(self.core, label, "" if job is None else check_name(job, "The job id"))
        self.core.job.choose(state.job)
        return state

    def conversation(self, id: str) -> Conversation:
        """The conversation with that id. Its first message starts it."""
        return Conversation(self.core, id)

    def conversations(self) -> list[Listing]:
        """Each conversation's id, number of messages and last change, newest first."""
        return list_conversations(self.core)

    def purge(
        self,
        *ids: str,
        tag: str | None = None,
        text: str | None = None,
        conversation: str | None = None,
        everything: bool = False,
        dry_run: bool = False,
    ) -> "Purged":
        """Erase for good: by id, by tag, whatever holds some text, a conversation, or the whole agent."""
        from memshelf.admin.purge.erasing import purge
        from memshelf.admin.purge.target import Target

        target = Target(ids, tag, text, conversation, everything)
        if not dry_run:
            self.core.take_recalls()  # or closing would count them, and bring a purged agent back
        return purge(self.core.store, self.archive.location, self.agent, target, dry_run=dry_run)

    def doctor(self, *, dry_run: bool = False, drop_lost: bool = False) -> "list[Finding]":
        """Check the whole store and mend what can be mended. Returns what was wrong."""
        from memshelf.admin.doctor import doctor

        return doctor(self.core.store, self.archive.location, mend=not dry_run, drop_lost=drop_lost)

    def close(self) -> None:
        """Stop background work. Every write was durable already, so forgetting to close loses no text."""
        for loop in self._loops:
            loop.stop()
        self.core.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Memory(agent={self.agent!r}, store={self.core.store.name!r})"


def _last_definitions(store: Store, agent: str) -> Definitions:
    with store.read() as connection:
        definitions = stored_definitions(connection, agent)
    if definitions is None:
        raise ConfigError(f"The store at {store.name} has no agent {agent!r}. Open it once with its definitions.")
    return definitions


def _choose_embedder(definitions: Definitions, given: Embedder | Mapping[str, Any] | str | None) -> Embedder | None:
    choice = definitions.embedder
    if isinstance(given, str | Mapping):
        choice = EmbedderChoice.checked(**({"engine": given} if isinstance(given, str) else given))
    elif given is not None:
        return given
    return get_embedder(EmbedderSettings(**choice.model_dump()))
