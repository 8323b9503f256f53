"""Scopes: who owns a block or a passage. An agent reads its own scope, its shared blocks' and its job's."""

import json
import secrets

from sqlalchemy import Connection

from memshelf.base.store import schema
from memshelf.base.store.statements import upsert


def agent_scope(agent: str) -> str:
    return f"agent:{agent}"


def shared_scope(label: str) -> str:
    return f"shared:{label}"


def job_scope(agent: str, job: str) -> str:
    return f"job:{json.dumps([agent, job])}"


def is_shared(scope: str) -> bool:
    return scope.startswith("shared:")


def new_epoch() -> str:
    return secrets.token_hex(8)


def create_scope(connection: Connection, scope: str, agent: str) -> None:
    """Add the scope's row, unless it is there."""
    row = {"name": scope, "agent": None if is_shared(scope) else agent, "epoch": new_epoch()}
    connection.execute(upsert(connection, schema.scopes).on_conflict_do_nothing(), row)
