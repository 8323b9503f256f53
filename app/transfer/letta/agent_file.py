"""Reads Letta's agent files (.af), of today's shape and the legacy one. They are only ever data: nothing is run."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from memshelf.base import limits
from memshelf.base.errors import InputError
from memshelf.base.quantities import parse_count
from memshelf.blocks.definitions.validation import explain
from memshelf.transfer.disk import check_depth, parse_json, read_text
from memshelf.transfer.letta.agents import LETTA_LIMIT, Letta, LettaAgent, LettaBlock
from memshelf.transfer.letta.messages import Message, to_conversation
from memshelf.transfer.reporting import some_of

MOST_AGENTS = 100

_NOT_MEMORY = {
    "tools": "tools",
    "tool_rules": "tool rules",
    "mcp_servers": "MCP servers",
    "files": "files",
    "sources": "folders",
    "skills": "skills",
    "groups": "groups",
    "secrets": "secrets",
    "tool_exec_environment_variables": "environment variables",
}

Count = Annotated[int, BeforeValidator(parse_count)]


class _Part(BaseModel):
    """Letta writes null for whatever is unset."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, value: object) -> object:
        return {key: each for key, each in value.items() if each is not None} if isinstance(value, dict) else value


class _Block(_Part):
    id: str = ""
    label: str = ""
    value: str = ""
    description: str = ""
    limit: Count = LETTA_LIMIT
    read_only: bool = False

    def plain(self) -> LettaBlock:
        limit = min(self.limit or LETTA_LIMIT, limits.TEXT_CHARACTERS)
        return LettaBlock(self.label, self.value, self.description, limit, self.read_only)


class _Model(_Part):
    context_window: Count = 0


class _Agent(_Part):
    name: str = ""
    block_ids: list[str] = []
    core_memory: list[_Block] = []
    memory_blocks: list[_Block] = []
    llm_config: _Model = _Model()
    context_window_limit: Count = 0
    timezone: str | None = None
    system: str = ""
    messages: list[Message] = []


class _File(_Part):
    agents: list[_Agent]
    blocks: list[_Block] = []


def read_agent_file(path: Path, encoding: str | None = None) -> Letta:
    letta = Letta()
    file = _parse(read_text(path, encoding))
    if not 1 <= len(file.agents) <= MOST_AGENTS:
        raise InputError(f"It holds {len(file.agents):,} agents, and an import takes from 1 to {MOST_AGENTS}.")
    by_id = {block.id: block.plain() for block in file.blocks}
    if len(by_id) < len(file.blocks):
        raise InputError("Two of its blocks have the same id, or none. Give each its own.")
    for agent in file.agents:
        if missing := [block_id for block_id in agent.block_ids if block_id not in by_id]:
            raise InputError(
                f"The agent {agent.name!r:.80} has {missing[0]!r:.80} among its block_ids, but no block has."
            )
        blocks = [by_id[block_id] for block_id in dict.fromkeys(agent.block_ids)]
        blocks += [block.plain() for block in agent.core_memory + agent.memory_blocks]
        window = agent.llm_config.context_window or agent.context_window_limit or None
        messages = to_conversation(agent.messages, letta.left_out)
        letta.agents.append(LettaAgent(agent.name, blocks, window, agent.timezone, messages))
        letta.left_out["system prompts"] += bool(agent.system)
    for part in (file, *file.agents):
        for key, kind in _NOT_MEMORY.items():
            if isinstance(things := (part.model_extra or {}).get(key), list | dict):
                letta.left_out[kind] += len(things)
    attached = {block_id for agent in file.agents for block_id in agent.block_ids}
    if loose := [block.label for block in file.blocks if block.id not in attached]:
        letta.notes.append(f"Left out, since no agent has them: the blocks {some_of(loose)}.")
    return letta


def _parse(text: str) -> _File:
    if not text.strip():
        raise InputError("It is empty.")
    data: Any = parse_json(text)
    if isinstance(data, str):  # Letta's own download encodes it twice
        data = parse_json(data)
    check_depth(data)
    if not isinstance(data, dict) or data.keys().isdisjoint({"agents", "core_memory", "memory_blocks"}):
        raise InputError("This is neither an export nor a Letta agent file. For notes and tables, use `memshelf add`.")
    try:
        return _File.model_validate(data) if "agents" in data else _File(agents=[_Agent.model_validate(data)])
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise InputError(
            f"At {place}: {'This is missing.' if fault['type'] == 'missing' else explain(fault)}"
        ) from None
