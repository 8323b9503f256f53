import socket

import pytest
from click.testing import CliRunner

from memshelf.cli import main

pytestmark = pytest.mark.services


def test_a_postgresql_store_is_not_served_over_http_until_a_token_is_given(place, tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It tried to listen."))
    monkeypatch.delenv("MEMSHELF_TOKEN", raising=False)
    (config := tmp_path / "blocks.yaml").write_text("notes: {}")
    result = CliRunner().invoke(main, ["mcp", "--http", "--config", str(config), "--store", place["store"]])
    assert result.exit_code == 1 and "Set MEMSHELF_TOKEN" in result.stderr
