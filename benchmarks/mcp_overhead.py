"""What MCP costs: the time from starting `memshelf mcp` to its handshake, and the time that it adds to a call.

python benchmarks/mcp_overhead.py [--calls N] [--starts N]

The times are the official client's, so they include its own work.
"""

import argparse
import asyncio
import re
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median
from time import perf_counter

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from measuring import print_table

from memshelf import Memory

MEMSHELF = str(Path(sysconfig.get_path("scripts"), "memshelf"))
WARM_UP = 20


def over_stdio(config: str):
    return Client(StdioServerParameters(command=MEMSHELF, args=["mcp", "--config", config]))


@asynccontextmanager
async def over_http(config: str):
    command = [MEMSHELF, "mcp", "--config", config, "--http", "--no-token", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://\S+", server.stderr.readline())[0]
            async with (
                httpx2.AsyncClient(trust_env=False, verify=False) as http,  # plain HTTP: skip loading certificates
                Client(streamable_http_client(url, http_client=http)) as client,
            ):
                yield client
        finally:
            server.terminate()


async def handshake_seconds(connect, config: str) -> float:
    started = perf_counter()
    async with connect(config):
        return perf_counter() - started


async def added_milliseconds(client: Client, memory: Memory, tool: str, arguments, calls: int) -> tuple[float, float]:
    """The median call in this process, and how much longer the median call through MCP takes."""
    direct, served = [], []
    for number in range(WARM_UP + calls):
        started = perf_counter()
        here = memory.call(tool, arguments(number))
        between = perf_counter()
        there = await client.call_tool(tool, arguments(number))
        served.append(perf_counter() - between)
        direct.append(between - started)
        if here.is_error or there.is_error:
            sys.exit(f"{tool} failed: {here.text} {there.content[0].text}")
    alone = median(direct[WARM_UP:])
    return 1000 * alone, 1000 * (median(served[WARM_UP:]) - alone)


async def row(connect, calls: int, starts: int) -> list[str]:
    work = {
        "memory_view": lambda _: {"label": "notes"},
        "memory_replace": lambda number: {"label": "notes", "old_string": f"{number}.", "new_string": f"{number + 1}."},
    }
    with tempfile.TemporaryDirectory() as folder:
        config = str(Path(folder, "blocks.yaml"))
        Path(config).write_text("notes: {value: The count is 0.}")
        cells = [f"{median([await handshake_seconds(connect, config) for _ in range(starts)]):.2f}"]
        with Memory(config, Path(folder, "direct")) as memory:
            async with connect(config) as client:
                for tool, arguments in work.items():
                    alone, added = await added_milliseconds(client, memory, tool, arguments, calls)
                    cells.append(f"{alone:.2f} + {added:.2f}")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=500)
    parser.add_argument("--starts", type=int, default=5)
    options = parser.parse_args()
    transports = {"stdio": over_stdio, "HTTP": over_http}
    rows = {name: asyncio.run(row(connect, options.calls, options.starts)) for name, connect in transports.items()}
    header = ["Transport", "Start to handshake, s", "Read: direct + added, ms", "Write: direct + added, ms"]
    print_table(header, ([name, *cells] for name, cells in rows.items()))


if __name__ == "__main__":
    main()
