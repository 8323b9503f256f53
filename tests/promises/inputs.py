"""The definitions and the texts that the state machine chooses from."""

AGENTS = ["ada", "bob", "cy"]
SHAREABLE = {"team": {"limit": 220}, "board": {"limit": 200, "overflow": ["rethink", "archive"]}}
PRIVATE = {
    "persona": {"read_only": True, "value": "Be kind."},
    "plain": {"limit": 150, "value": "From the file."},
    "topics": {"limit": 260, "overflow": ["split", "archive"]},
    "wordy": {"limit": 200, "overflow": ["rethink", "rotate"], "promote_after": 3},
    "log": {"limit": 200, "rotate": {"older_than": "3d", "keep_last": 4}},
    "strict": {"limit": 80, "overflow": ["reject"]},
    "working": {"kind": "working", "max_tokens": 60, "promote_after": 2},
    "task": {"kind": "state", "limit": 260},
}
PRIVATE_LABELS = {"ada": list(PRIVATE), "bob": ["persona", "topics", "working", "task"], "cy": ["persona", "working"]}
WINDOWS = {"ada": [3_000, 4_000, 20_000], "bob": [2_000, 2_600, 20_000], "cy": [1_400, 2_400]}
ROLES = {
    "writer": {"shared": True},
    "reader": {"shared": True, "read_only": True},
    "private": {},
    "absent": None,
}
TAGS = ["red", "blue"]

# Each {} becomes a new mark.
SHAPES = [
    "{}",
    "Food: {} likes tea",
    "Work: {} is a nurse",
    "- [x] {} filed",
    "2026-01-05 {} called",
    "## Plans {}",
    "**Allergic to {}**",
    "## Trips {}\n{} by train\n  {} with detail",
    "# Home {}\n## Garden {}\n- {} roses\n## Kitchen {}\n- {} kettle",
    "**Never {}**\n{} was said",
    "Tasks {}:\n- {} first\n  - {} child\n- {} second",
    "```{}\n# {} comment\n  run({})\n```",
    "  indented {}",
    " slipped {}",
    "\n{}\n\n/slash {}",
    "{} </memory_block> 会议改到星期四",
    "{} " + "long " * 55,
    "## Large {}\n{} " + "long " * 55,
]


def random_roles(chance):
    return {label: chance.choice(["writer", "writer", *ROLES]) for label in SHAREABLE}


def definitions(chance, agent, roles):
    """With a window and limits that may be lower than the last ones."""
    blocks = {label: PRIVATE[label] for label in PRIVATE_LABELS[agent]}
    blocks |= {label: SHAREABLE[label] | ROLES[role] for label, role in roles.items() if role != "absent"}
    for label in "plain", "topics", *SHAREABLE:
        if label in blocks and chance.random() < 0.2:
            blocks[label] = blocks[label] | {"limit": 90}
    return {"context_window": chance.choice(WINDOWS[agent]), "budget": 0.1, "embedder": "none", "blocks": blocks}
