"""The official MCP client drives the installed server, over stdio and over HTTP on loopback."""

import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sysconfig
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from memshelf import Memory
from memshelf.cli import main

mcp = pytest.importorskip("mcp")
httpx2 = pytest.importorskip("httpx2")

MEMSHELF = str(Path(sysconfig.get_path("scripts"), "memshelf"))
DEFINITIONS = """
persona: {read_only: true, value: You are patient.}
human: {description: Facts about the user., limit: 200}
"my notes/é%41": {value: Odd label.}
"""
ADA, ADA_TOO, BOB = "ada-0123456789abcdefghij", "ada-too-0123456789abcdef", "bob-0123456789abcdefghij"
INSERT = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "tools/call",
    "params": {"name": "archival_memory_insert", "arguments": {"content": "Refused"}},
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    monkeypatch.delenv("MEMSHELF_TOKEN", raising=False)


@pytest.fixture
def config(tmp_path):
    return write_config(tmp_path)


def write_config(folder):
    (folder / "blocks.yaml").write_text(DEFINITIONS, "utf-8")
    return str(folder / "blocks.yaml")


def over_stdio(*arguments, mode="auto", **environment):
    server = mcp.StdioServerParameters(command=MEMSHELF, args=["mcp", *arguments], env=os.environ | environment)
    return mcp.Client(server, mode=mode, read_timeout_seconds=120)


@asynccontextmanager
async def over_http(url, token=None, mode="auto"):
    from mcp.client.streamable_http import streamable_http_client

    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=120) as http,
        mcp.Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client


@contextmanager
def http_server(*arguments, **environment):
    command = [MEMSHELF, "mcp", "--http", "--port", "0", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=os.environ | environment, text=True, **pipes) as process:
        server = SimpleNamespace(log="")
        try:
            while not (found := re.search(r"http://127\.0\.0\.1:\d+/mcp", server.log)):
                server.log += (line := process.stdout.readline())
                assert line, server.log
            server.url = found[0]
            yield server
        finally:
            process.terminate()
            server.log += process.communicate()[0]


@pytest.fixture(scope="module")
def open_server(tmp_path_factory):
    with http_server("--no-token", "--config", write_config(tmp_path_factory.mktemp("open"))) as server:
        yield server


def post(url, **headers):
    headers = {"Accept": "application/json, text/event-stream", **headers}
    return httpx2.post(url, json=INSERT, headers=headers, trust_env=False, timeout=120).status_code


async def call(client, name, **arguments):
    result = await client.call_tool(name, arguments or None)
    assert result.is_error == result.content[0].text.startswith("Error: ")
    return result.content[0].text


async def read(client, uri):
    return (await client.read_resource(uri)).contents[0].text


async def use_everything(client):
    assert "memory_read" in client.instructions
    hints = {tool.name: tool.annotations for tool in (await client.list_tools()).tools}
    reads = {"memory_read", "memory_view", "memory_status", "archival_memory_search"}
    assert {name for name in hints if hints[name].read_only_hint} == reads
    assert [hints[name].destructive_hint for name in ("memory_insert", "memory_replace")] == [False, True]

    facts = [f"Fact {number} about the garden, of some length" for number in range(12)]
    await call(client, "memory_insert", label="human", new_string="Cannot eat peanuts")
    await asyncio.gather(*(call(client, "memory_insert", label="human", new_string=fact) for fact in facts))
    human = await read(client, "memshelf://blocks/human")
    assert len(human) <= 200
    found = await call(client, "archival_memory_search", query="food allergy", top_k=20)
    assert "peanuts" in found.split("\n")[1]
    assert all(fact in human + found for fact in facts)
    assert human in await call(client, "memory_read")
    assert await read(client, "memshelf://blocks") == await call(client, "memory_read")

    resources = {each.name: each.uri for each in (await client.list_resources()).resources}
    assert await read(client, resources["my notes/é%41"]) == "Odd label."
    report = json.loads(await read(client, resources["report"]))
    assert 0 < report["tokens"] < report["budget"]
    assert len((await client.list_resource_templates()).resource_templates) == 1

    assert "read-only" in await call(client, "memory_insert", label="persona", new_string="Be rude")
    assert "label is required" in await call(client, "memory_insert")
    assert "no tool 'memory_delete'" in await call(client, "memory_delete", label="human")
    with pytest.raises(mcp.MCPError, match="Did you mean 'human'"):
        await read(client, "memshelf://blocks/humna")
    with pytest.raises(mcp.MCPError, match="no resource"):
        await read(client, "memshelf://nothing")
    return human


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_stdio_from_any_folder(config, tmp_path, mode):
    async def session():
        async with over_stdio("--config", config, mode=mode) as client:
            return await use_everything(client)

    human = asyncio.run(session())
    assert list(Path().iterdir()) == []
    with Memory(config, tmp_path / ".memshelf") as memory:
        assert memory.blocks["human"].value == human


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_http(config, mode):
    async def session(url):
        async with over_http(url, mode=mode) as client:
            await use_everything(client)

    with http_server("--no-token", "--config", config) as server:  # its own, since the search must show every fact
        asyncio.run(session(server.url))


def test_the_handshake_and_an_edit_load_no_model(config, tmp_path):
    server = mcp.StdioServerParameters(
        command=MEMSHELF, args=["mcp", "--config", config], env={"PYTHONPROFILEIMPORTTIME": "1"}
    )

    async def session():
        with (tmp_path / "imports").open("w") as log:
            async with mcp.Client(mcp.stdio_client(server, errlog=log)) as client:
                await client.list_tools()
                assert "Inserted" in await call(client, "memory_insert", label="human", new_string="Name: Ada")

    asyncio.run(session())
    imported = set(re.findall(r"\| +(\w+)$", (tmp_path / "imports").read_text(), re.MULTILINE))
    assert "sqlalchemy" in imported
    assert not imported & {"onnxruntime", "lancedb", "torch", "tokenizers"}


def test_a_store_keeps_its_definitions_in_another_projects_folder(config, tmp_path):
    Path("blocks.yaml").write_text("other: {}")

    async def session(memory):
        async with over_stdio("--store", str(tmp_path / "store"), "--tools", "memory_status") as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["memory_read", "memory_status"]
            memory.blocks["human"].insert("Written by another process")
            return await call(client, "memory_read")

    with Memory(config, tmp_path / "store") as memory:
        shown = asyncio.run(session(memory))
    assert "Written by another process" in shown
    assert 'label="other"' not in shown


def test_ctrl_c_ends_a_server_that_waits_for_input(config):
    with subprocess.Popen(
        [MEMSHELF, "mcp", "--config", config], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        server.stdin.flush()
        assert json.loads(server.stdout.readline())["id"] == 1
        server.send_signal(signal.SIGINT)
        assert server.wait(60) == -signal.SIGINT


def test_a_text_at_the_limit_gets_through_http(open_server):
    async def session():
        async with over_http(open_server.url) as client:
            return await call(client, "memory_replace", label="human", old_string="\1" * 10**6, new_string="")

    assert "does not hold that text" in asyncio.run(session())


def test_other_hosts_and_origins_are_refused(open_server):
    assert post(open_server.url, Host="rebound.example") == 421
    assert post(open_server.url, Origin="https://page.example") == 403


def test_each_token_reaches_only_its_own_agent(config, tmp_path):
    tokens = tmp_path / "tokens.toml"
    tokens.write_bytes(f'\ufeff# staff\r\nada = ["{ADA}", "{ADA_TOO}"]\r\n"bob@example.com" = "{BOB}"\r\n'.encode())

    async def session(url):
        async with over_http(url, ADA) as ada, over_http(url, BOB, "legacy") as bob, over_http(url, ADA_TOO) as again:
            await call(ada, "memory_insert", label="human", new_string="Name: Ada")
            await call(bob, "memory_insert", label="human", new_string="Name: Bob")
            id = (await call(ada, "archival_memory_insert", content="Her locker is 4711")).split()[-1].strip(".")
            assert await read(again, "memshelf://blocks/human") == "Name: Ada"
            assert await read(bob, "memshelf://blocks/human") == "Name: Bob"
            assert "4711" in await call(ada, "memory_view", label=id)
            assert (await call(bob, "memory_view", label=id)).startswith("Error")
            assert "Nothing was found" in await call(bob, "archival_memory_search", query="locker")
            assert json.loads(await read(bob, "memshelf://report"))["agent"] == "bob@example.com"

    with http_server("--config", config, "--tokens", str(tokens), "--allow-host", "memory.example") as server:
        asyncio.run(session(server.url))
        assert post(server.url) == 401
        assert post(server.url, Authorization=f"Bearer {ADA[:-1]}") == 401
        assert post(f"{server.url}?token={ADA}") == 401
        assert post(server.url, Authorization=f"Bearer {ADA}", Host="rebound.example") == 421
        with Memory(config, tmp_path / ".memshelf", "ada") as memory:
            assert len(memory.archive) == 1
            assert post(server.url, Authorization=f"Bearer {ADA}", Host="memory.example") == 200
            assert len(memory.archive) == 2
    assert "0123456789" not in server.log


def test_one_token_from_the_environment(config):
    async def session(url):
        async with over_http(url, ADA) as client:
            return json.loads(await read(client, "memshelf://report"))["agent"]

    with http_server("--config", config, "--agent", "ada", MEMSHELF_TOKEN=ADA) as server:
        assert post(server.url) == 401
        assert asyncio.run(session(server.url)) == "ada"


def test_given_no_token_it_makes_a_private_one_for_each_agent_and_keeps_it(config, tmp_path):
    path = tmp_path / ".memshelf" / "mcp-token"
    with http_server("--config", config) as server:
        token = path.read_text().strip()
        assert post(server.url) == 401
        assert post(server.url, Authorization=f"Bearer {token}") == 200
    assert path.stat().st_mode & 0o777 == 0o600
    assert str(path) in server.log and token not in server.log
    with http_server("--config", config) as server:
        assert post(server.url, Authorization=f"Bearer {token}") == 200
    with http_server("--config", config, "--agent", "team/bob") as server:
        [bobs] = path.parent.glob("mcp-token-*")
        assert post(server.url, Authorization=f"Bearer {token}") == 401
        assert post(server.url, Authorization=f"Bearer {bobs.read_text().strip()}") == 200


@pytest.mark.parametrize(("content", "mode", "cause"), [(ADA, 0o644, "Another user"), ("", 0o600, "20 or more")])
def test_an_exposed_or_empty_token_file_is_refused(config, tmp_path, monkeypatch, content, mode, cause):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It tried to listen."))
    path = tmp_path / ".memshelf" / "mcp-token"
    path.parent.mkdir()
    path.write_text(content)
    path.chmod(mode)
    result = CliRunner().invoke(main, ["mcp", "--http", "--config", config], catch_exceptions=False)
    assert result.exit_code == 1 and cause in result.stderr and ADA not in result.stderr


@pytest.fixture
def refusal(config, tmp_path, monkeypatch):
    """Runs a command that must stop before it listens or makes a store, and returns what it said."""
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It tried to listen."))

    def run(*arguments, **environment):
        result = CliRunner().invoke(main, ["mcp", *arguments], env=environment, catch_exceptions=False)
        assert result.exit_code and not result.stdout
        assert not list(tmp_path.rglob(".memshelf"))
        return result.stderr

    return run


@pytest.mark.parametrize(
    "option", ["--host=0.0.0.0", "--host=::", "--host=0", "--host=memory.example", "--allow-host=memory.example"]
)
def test_beyond_loopback_it_does_not_start_without_a_token(refusal, config, option):
    assert "needs a bearer token" in refusal("--http", "--config", config, option)
    assert "needs a bearer token" in refusal("--http", "--no-token", "--config", config, option)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no token"),
        (f"ada: {ADA}", "not valid TOML at line 1"),
        (f"ada = {ADA}", "not valid TOML at line 1"),
        (f'["{ADA}"]\n["{ADA}"]', "not valid TOML at line 2"),
        (f'{ADA} = "ada"', "Token 1 in the tokens file must be 20 or more"),
        (f'ada = "{ADA}"\nbob = "{ADA}"', "Token 2 in the tokens file is another agent's"),
        (f'ada.lovelace = "{ADA}"', "dotted name"),
        ("#" * 1_000_001, "over 1,000,000 bytes"),
        (f'zoë = "{ADA}"', "line 1, byte 3: This is not valid UTF-8"),
    ],
    ids=range(9),
)
def test_a_bad_tokens_file_is_explained_and_never_quoted(refusal, config, content, cause):
    Path("tokens.toml").write_text(content, "cp1252")
    message = refusal("--http", "--config", config, "--tokens", "tokens.toml")
    assert cause in message
    assert ADA not in message


def test_other_mistakes_are_explained(refusal, config):
    assert f"no blocks.yaml in {Path.cwd()}" in refusal()
    assert "--config /path/to/blocks.yaml" in refusal()
    assert f"no mine.yaml in {Path.cwd()}" in refusal("--config", "mine.yaml")
    assert "need --http" in refusal("--config", config, "--port", "9")
    assert "need --http" in refusal("--config", config, "--no-token")
    assert "cannot go with a token" in refusal("--http", "--no-token", "--config", config, MEMSHELF_TOKEN=ADA)
    assert "MEMSHELF_TOKEN must be" in refusal("--http", "--config", config, MEMSHELF_TOKEN="")
    assert "no scheme or port" in refusal("--http", "--allow-host", "https://memory.example", MEMSHELF_TOKEN=ADA)
    assert "not a host name" in refusal("--http", "--host", "")
    assert "Leave out --agent" in refusal("--http", "--tokens", "tokens.toml", "--agent", "ada")
    assert ADA not in refusal("--http", "--tokens", ADA)


def test_a_port_in_use_is_explained(config):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = CliRunner().invoke(main, ["mcp", "--http", "--config", config, f"--port={taken.getsockname()[1]}"])
    assert result.exit_code == 1
    assert "Choose another --host or --port" in result.stderr
