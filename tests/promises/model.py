"""What the promises say about each text, with no blocks, sizes or storage. It imports nothing from the product.

Every line that the test writes has a unique mark, by which it is recognized wherever it turns up.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

NEVER = datetime.max.replace(tzinfo=UTC)


def marks_in(*texts):
    return {mark for text in texts for mark in re.findall(r"mark\d+x", text)}


@dataclass(frozen=True)
class Text:
    marks: frozenset[str]
    owner: str
    expires: datetime = NEVER
    tags: frozenset[str] = frozenset()
    conversation: str | None = None
    forgotten: bool = False
    successors: tuple = ()  # the ids of the texts written in its place, and None if it may have been merely dropped
    deleted: bool = False  # only the history has it
    purged: bool = False

    def state(self, now):
        states = {
            "purged": self.purged,
            "forgotten": self.forgotten,
            "superseded": self.successors,
            "deleted": self.deleted,
            "expired": self.expires <= now,
        }
        return next((state for state, holds in states.items() if holds), "current")


@dataclass
class Model:
    now: datetime = datetime(2026, 3, 2, tzinfo=UTC)
    texts: dict[str, Text] = field(default_factory=dict)  # by id
    archived: set[str] = field(default_factory=set)  # the ids that have reached an archive, and so can be restored
    shares: dict[str, dict[str, bool]] = field(default_factory=dict)  # by agent and owner: whether it may write
    keepers: dict[str, str] = field(default_factory=dict)  # by shared owner that nobody defines: who had it last
    ever_owned: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # marks, by owner
    ever_readable: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # marks, by agent
    once_shared: set[str] = field(default_factory=set)  # purged marks that other agents may still have, unseen
    observed: dict[str, str] = field(default_factory=dict)  # by mark: the agent whose task state quoted it
    left_in_states: set[str] = field(default_factory=set)  # those of them that it may keep after a purge

    # Owners.

    def exclusive(self, agent):
        return {f"agent:{agent}", *(owner for owner, keeper in self.keepers.items() if keeper == agent)}

    def readable(self, agent):
        return self.exclusive(agent) | self.shares[agent].keys()

    def writable(self, agent):
        return self.exclusive(agent) | {owner for owner, may_write in self.shares[agent].items() if may_write}

    def owner_of_block(self, agent, label):
        return f"shared:{label}" if f"shared:{label}" in self.shares[agent] else f"agent:{agent}"

    def set_shares(self, agent, shares):
        """Returns the owners that the agent is the last to leave."""
        had, self.shares[agent] = self.shares.get(agent, {}), shares
        in_use = {owner for each in self.shares.values() for owner in each}
        kept = dict.fromkeys(had.keys() - in_use, agent)
        self.keepers = {owner: keeper for owner, keeper in self.keepers.items() if owner not in in_use} | kept
        return set(kept)

    def note_who_may_know(self):
        """A history, a conversation or an export may still have what its agent was once allowed to read."""
        for text in self.texts.values():
            self.ever_owned[text.owner] |= text.marks
        for agent in self.shares:
            self.ever_readable[agent].update(*(self.ever_owned[owner] for owner in self.readable(agent)))

    # States.

    def state(self, id):
        return self.texts[id].state(self.now)

    def having(self, *states, owners=None):
        """The texts in these states, by id. Those with no mark, such as the end of a fence, are not followed."""
        return {
            id: text
            for id, text in self.texts.items()
            if text.marks and text.state(self.now) in states and (owners is None or text.owner in owners)
        }

    def marks(self, *states, owners=None):
        return {mark for text in self.having(*states, owners=owners).values() for mark in text.marks}

    def visible_marks(self, agent):
        return self.marks("current", owners=self.readable(agent))

    def purged_marks(self):
        """A mark can be in several texts, such as a heading and its copy, or two versions of a list."""
        staying = self.marks("current", "forgotten", "expired", "superseded", "deleted")
        return self.marks("purged") - staying - self.left_in_states

    def withdrawn_marks(self, agent):
        """Those that not even its conversation may go on showing. It never learns the fate of text made private."""
        hidden = self.marks("forgotten", "expired", owners=self.readable(agent))
        return (hidden | (self.marks("purged") - self.once_shared)) - self.marks("current", "superseded", "deleted")

    # Changes.

    def change(self, id, **fields):
        self.texts[id] = replace(self.texts[id], **fields)

    def restore(self, id):
        expires = self.texts[id].expires
        self.change(id, forgotten=False, successors=(), expires=expires if expires > self.now else NEVER)

    def purge(self, id, owners):
        """`owners` are those that the purge reaches. Any other shared block keeps the traces of what it once had."""
        self.change(id, purged=True)
        for owner, marks in self.ever_owned.items():
            if owner.startswith("shared:") and owner not in owners:
                self.once_shared |= marks & self.texts[id].marks

    def revert(self, agent, id, before, after):
        """Take back one write's change to one text, but not what a later write has changed again."""
        text = self.texts[id]
        if text.purged or text.owner != after.owner or text.owner not in self.readable(agent):
            return
        if before is None:
            self.change(id, forgotten=text.forgotten or not text.successors)  # a superseded one is hidden already
            return
        for name in "expires", "tags", "forgotten", "successors", "deleted":
            if getattr(text, name) == getattr(after, name):
                self.change(id, **{name: getattr(before, name)})
        if before.owner in self.writable(agent):
            self.change(id, owner=before.owner)

    def earlier_versions(self, ids, *, certain):
        """When several lines replace several, the product chooses which follows which. `certain` leaves those out."""
        found = list(ids)
        for id in found:
            found += [
                other
                for other, text in self.texts.items()
                if id in text.successors and other not in found
                if not certain or (len(text.successors) == 1 and text.owner == self.texts[id].owner and not text.purged)
            ]
        return set(found) - set(ids)
