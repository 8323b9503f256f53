"""Writes sqlite.tar.gz or postgres.tar.gz beside this file. It must be run with memshelf 0.1, which stored format 1.

    python write.py                      # SQLite
    python write.py postgresql://...     # an empty database; needs pg_dump

Each holds a store, an export of all of it, an export of one agent, and what that release showed of it.
The tests use `observe` to ask a later release the same questions.
"""

import json
import re
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from memshelf import Memory
from memshelf.transfer import export_memory

START = datetime(2026, 3, 1, 9, tzinfo=UTC)
END = datetime(2026, 3, 2, 9, tzinfo=UTC)  # where the tests' clock starts

PRIVATE = {
    "persona": {"read_only": True, "value": "Be kind."},
    "human": {"limit": 400, "pinned": ["Name: Ada"]},
    "notes": {"limit": 120},
    "topics": {"limit": 900},
    "now": {"kind": "working"},
    "task": {"kind": "state"},
}
TOPICS = """\
## Garden
Water the tomatoes in the garden.
Prune the roses in the garden.
Mow the garden lawn.
## Taxes
File the tax return by April.
Keep the tax receipts.
Ask the accountant about tax."""


def definitions(*shared):
    return {"embedder": "none", "blocks": PRIVATE | {label: {"shared": True, "limit": 300} for label in shared}}


def id_of(memory, text):
    return next(entry.id for block in memory.blocks.values() for entry in block.entries if entry.text == text)


def edit_blocks(ada):
    from memshelf.blocks.renaming import rename

    human, notes = ada.blocks["human"], ada.blocks["notes"]
    human.insert("Lives in Leeds.", tags="home", importance="high")
    human.replace("Leeds", "Hull")
    human.replace("Hull", "York")
    human.insert("Works at Initech.")
    human.replace("Initech", "Globex")
    human.undo()
    human.insert("Has a cold.", ttl="30d")
    human.pin("Has a cold.")
    human.insert("Is on the train.", ttl="1h")
    human.insert("Likes tea.")
    ada.entries.update(id_of(ada, "Likes tea."), "Likes green tea.")
    ada.entries.update(id_of(ada, "Likes green tea."), importance="low", tags="drink")
    human.insert("Owns a canoe.")
    ada.entries.remove(id_of(ada, "Owns a canoe."))
    ada.entries.move(ada.archive.insert("Drives a van."), "human")
    human.replace("van", "bus")

    notes.insert("## Errands\nBuy stamps for the wedding invitations.\nCollect the suit from the cleaner.")
    notes.insert("Book the dentist for the first week of April.")
    notes.insert("The minutes of the long meeting. " * 6)

    ada.blocks["topics"].insert(TOPICS)
    ada.blocks["topics"].split()
    ada.blocks.create("draft", "A first try", "Dear Grace,")
    ada.core.change("rename", lambda write: rename(write.draft, "draft", "letter"))
    ada.blocks.create("scrap", "", "Old shopping list.")
    ada.blocks["scrap"].delete()
    ada.blocks.create("later", "", "Learn Welsh.")
    ada.blocks.create("soon", "", "Renew the passport.")
    ada.entries.move(id_of(ada, "Learn Welsh."), "soon")
    ada.blocks["later"].undo()
    ada.blocks["later"].park()


def fill_archive(ada):
    key = ada.archive.insert("The spare key is under the blue pot.", ["home"], metadata={"source": "a neighbour"})
    ada.archive.link(key, ada.archive.insert("会议改到星期四下午", author="Grace", at="2025-05-31"))
    ada.archive.forget(ada.archive.insert("Forgotten, and kept."))
    invoice = ada.remember("Invoice INV-42 is open.", tags="money", ttl="20d")
    ada.archive.update(invoice, tags=["urgent"], importance="high", ttl="40d")
    ada.archive.forget(ada.remember("Still shown, though forgotten."))
    chat = ada.conversation("c1")
    chat.add({"role": "user", "content": "Where is the spare key?"})
    chat.request(system="Help.")
    chat.add({"role": "assistant", "content": "Under the blue pot, on the porch."})
    job = ada.state("task", job="job-7")
    job.start("Refund invoice 42", budget=3)
    job.observe("The ledger shows a double charge.")
    ada.state("task")


def share(open_agent):
    ada, bob, cy = open_agent("ada", "team"), open_agent("bob", "team", "club"), open_agent("cy", "team", "club")
    ada.blocks["team"].insert("Ship on Friday.")
    for text in "The wifi password is on the fridge.", "Standup starts at nine.":
        bob.blocks["team"].insert(text)
        bob.blocks["team"].archive(text)
    ada.recall("wifi password", top_k=1)
    cy.recall("wifi password", top_k=1)
    ada.recall("standup", top_k=1)
    bob.archive.forget(id_of(ada, "Standup starts at nine."))
    ada.entries.move(ada.archive.insert("The office shuts at six."), "team")
    ada.blocks["team"].archive("The office shuts at six.")
    cy.blocks["team"].insert("Cy is away in May.")
    ada.blocks.create("outbox", "", "The demo is on Monday.")
    ada.entries.move(id_of(ada, "The demo is on Monday."), "team")
    bob.blocks["club"].insert("Chess on Tuesdays.")
    cy.blocks["club"].insert("Bring a clock.")
    bob.archive.insert("Bob's own note.")
    open_agent("cy")
    open_agent("bob", "team")


def observe(memory):
    """What a user can see, as JSON."""

    def described(each):
        return [each.id, each.text, each.at, each.tags, each.importance, each.expires]

    seen = {
        "render": memory.render(),
        "entries": [[*described(each), each.pinned] for block in memory.blocks.values() for each in block.entries],
        "archive": [[*described(each), each.author, each.metadata] for each in memory.archive],
        "history": [
            [each.revision, each.label, each.at, each.agent, each.cause, each.removed, each.added, each.actions]
            for each in memory.blocks.history(limit=None)
        ],
        "found": [
            [hit.id, [other.id for other in hit.linked]] for hit in memory.archive.search("blue pot", tags="home")
        ],
        "messages": [memory.conversation(each.id).request()["messages"] for each in memory.conversations()],
        "job": dict(memory.state("task", job="job-7")),
    }
    memory.state("task")
    return json.loads(json.dumps(seen, default=str))


def write(folder, server):
    place = {"store": server or folder / "store", "archive": folder / "archive"}
    now, opened = [START], {}

    def clock():
        now[0] = min(now[0] + timedelta(seconds=20), END)
        return now[0]

    def open_agent(name, *shared):
        opened[name] = Memory(definitions(*shared), agent=name, clock=clock, **place)
        return opened[name]

    edit_blocks(open_agent("ada", "team"))
    opened["ada"].maintain()  # so that some text is in LanceDB, and some in the inbox
    share(open_agent)
    now[0] = END - timedelta(hours=1)
    fill_archive(opened["ada"])
    now[0] = END
    seen = {name: observe(memory) for name, memory in opened.items()}
    (folder / "seen.json").write_text(json.dumps(seen))
    export_memory(folder / "all.jsonl", **place)
    export_memory(folder / "cy.jsonl", **place, agents=["cy"])
    if server:
        dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", "--no-privileges", server], text=True)
        # Without its settings and its schema's name, it loads into any schema.
        dump = re.sub(r"(?m)^(SET |SELECT pg_catalog|\\|--).*\n", "", dump).replace("public.", "")
        (folder / "dump.sql").write_text(dump)


def pack(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if member.name.endswith((".lock", "-shm")) else member


if __name__ == "__main__":
    server = sys.argv[1] if sys.argv[1:] else None
    with tempfile.TemporaryDirectory() as name:
        write(Path(name), server)
        if not server:  # a log is larger than what it changes
            sqlite3.connect(Path(name, "store", "memory.db")).execute("PRAGMA wal_checkpoint(TRUNCATE)")
        with tarfile.open(Path(__file__).with_name(f"{'postgres' if server else 'sqlite'}.tar.gz"), "w:gz") as packed:
            for path in sorted(Path(name).iterdir()):
                packed.add(path, path.name, filter=pack)
