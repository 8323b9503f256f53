"""Object storage behind a link of our own, which can be made slow or silent."""

import os
import random
import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from memshelf import StoreError

pytestmark = pytest.mark.services


class Link:
    def __init__(self, endpoint):
        self.bytes_a_second, self.is_silent, self.connections = float("inf"), False, 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self._server = urlsplit(endpoint)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                self.connections += 1
                server = socket.create_connection((self._server.hostname, self._server.port))
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, target):
        with suppress(OSError), source:
            while data := source.recv(16_384):
                time.sleep(len(data) / self.bytes_a_second)
                if not self.is_silent:
                    target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def link(monkeypatch):
    made = Link(os.environ["AWS_ENDPOINT"])
    with made.listener:
        monkeypatch.setenv("AWS_ENDPOINT", f"http://127.0.0.1:{made.listener.getsockname()[1]}")
        yield made


def test_a_transfer_that_takes_longer_than_the_allowed_silence_is_not_cut_off(open_memory, link):
    memory = open_memory(embedder="none")
    texts = [random.Random(seed).randbytes(50_000).hex() for seed in range(10)]
    memory.archive.insert_many(texts)
    link.bytes_a_second = 150_000
    memory.maintain()
    assert sorted(each.text for each in memory.archive) == sorted(texts)


def test_an_open_table_is_given_up_on_when_its_storage_falls_silent(open_memory, link):
    memory = open_memory(embedder="none")
    memory.archive.insert("Moved to object storage.")
    memory.maintain()
    link.is_silent, link.connections = True, 0
    with pytest.raises(StoreError, match="does not answer"):
        list(memory.archive)
    assert link.connections <= 10  # each waits for three seconds
    link.is_silent = False
    assert len(list(memory.archive)) == 1
