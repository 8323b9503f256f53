"""Works out definitions that hold Letta's blocks and are sure to open, and writes them as YAML."""

import math
from collections import Counter
from typing import Any

import yaml

from memshelf.archival.storage.record import StoredRecord
from memshelf.base import limits
from memshelf.base.errors import InputError
from memshelf.base.text import check_text, printable
from memshelf.blocks.definitions.loading import load_definitions
from memshelf.blocks.definitions.settings import BlockSettings, Definitions
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.rendering import Meter
from memshelf.transfer.letta.agents import Letta, LettaAgent, LettaBlock

_HEADING = "# Imported from Letta. A block with no value here has its text in the store.\n"
_LONGEST_NAME = limits.NAME_CHARACTERS - 10  # with room for a number


def unique_name(name: str, taken: set[str], unnamed: str) -> str:
    """A name that can be stored, and that differs from those taken in more than letter case."""
    wanted = name = "".join(char if char.isprintable() else " " for char in name[:_LONGEST_NAME]).strip() or unnamed
    number = 1
    while name.casefold() in taken or name == "<<":  # YAML's merge key
        name = f"{wanted}_{(number := number + 1)}"
    taken.add(name.casefold())
    return name


def settle_blocks(letta: Letta) -> None:
    """Settle each block's label, limit and place, and note whatever differs from Letta."""
    if any(len(agent.blocks) > limits.BLOCKS for agent in letta.agents):
        raise InputError(f"An agent has over {limits.BLOCKS:,} blocks, which is the most allowed.")
    users = Counter(block for agent in letta.agents for block in agent.blocks)
    shared_labels: set[str] = set()  # these are the same for the whole store
    for block, count in users.items():
        block.shared = count > 1
        if block.shared:
            _settle_block(block, shared_labels, letta.notes)
    for agent in letta.agents:
        taken = {block.label.casefold() for block in agent.blocks if block.shared}
        for block in agent.blocks:
            if not block.shared:
                _settle_block(block, taken, letta.notes)
    for agent in letta.agents:
        _fit_budget(agent, letta.notes)


def definitions_of(agent: LettaAgent) -> dict[str, Any]:
    settings = {"context_window": agent.context_window, "timezone": agent.timezone}
    blocks = {block.label: _settings(block) for block in agent.blocks}
    return {name: value for name, value in settings.items() if value} | {"blocks": blocks}


def as_yaml(definitions: dict[str, Any]) -> bytes:
    text = yaml.dump(definitions, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=120)
    content = (_HEADING + text).encode()
    if len(content) > limits.DEFINITIONS_BYTES:
        raise InputError(f"Its read-only blocks and descriptions come to over {limits.DEFINITIONS_BYTES:,} bytes.")
    return content


def _settle_block(block: LettaBlock, taken: set[str], notes: list[str]) -> None:
    label = unique_name(block.label, taken, "block")
    if label != block.label:
        notes.append(f"The block {block.label!r:.80} is now {label}, since each needs a plain label of its own.")
    block.label = label
    block.value = check_text(block.value, f"The block {label}", blank=True).rstrip("\n")
    check_text(block.description, f"The description of {label}", limits.DESCRIPTION_CHARACTERS, blank=True)
    if len(block.value) > block.limit:
        over = f"{label} had {len(block.value):,} characters, over its limit of {block.limit:,}."
        if block.read_only:
            block.limit = len(block.value)
        notes.append(f"{over} {'It is read-only, so the limit was raised' if block.read_only else 'Some is archived'}.")


def _fit_budget(agent: LettaAgent, notes: list[str]) -> None:
    """Park the largest blocks, the persona and the read-only ones last. A parked block keeps all its text."""
    try:
        load_definitions({"timezone": agent.timezone, "blocks": {}})
    except ValueError:
        notes.append(f"The time zone {agent.timezone!r:.80} is unknown, so UTC is used.")
        agent.timezone = None
    meter, window = Meter(), Definitions.checked(context_window=agent.context_window)
    shown = {block: _shown(block) for block in agent.blocks}
    for block in sorted(agent.blocks, key=lambda block: (block.label == "persona", block.read_only, -len(block.value))):
        if not meter.excess(shown.values(), window.token_budget):
            return
        if block.value and not block.parked:
            block.parked = True
            shown[block] = _shown(block)
            notes.append(f"{block.label} is parked, to keep within the budget of {window.token_budget:,} tokens.")
    if meter.excess(shown.values(), window.token_budget):
        agent.context_window = math.ceil(meter.total(shown.values()) / window.budget) + 1
        notes.append(f"context_window is raised to {agent.context_window:,}, to hold the labels and descriptions.")


def _shown(block: LettaBlock) -> Block:
    settings = BlockSettings.checked(**_settings(block))
    entries = (StoredRecord("", "", text=block.value[: block.limit]),) if block.value else ()
    return Block(block.label, "", settings, entries, "parked" if block.parked else "open")


def _settings(block: LettaBlock) -> dict[str, Any]:
    names = ("description", "limit", "read_only", "shared", "parked", *(["value"] if block.is_defined else []))
    return {name: getattr(block, name) for name in names if getattr(block, name)}


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Lines as a | block, where YAML can. Characters that it would read as line ends are escaped."""
        is_odd = printable(text) != text or "\u2028" in text or "\u2029" in text
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if is_odd else "|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)
