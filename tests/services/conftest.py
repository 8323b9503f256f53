import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _needs_the_servers():
    if "MEMSHELF_TEST_SERVICES" not in os.environ:
        pytest.fail("Run these tests through tests/services/with_services.sh, as `make test-services` does.")


@pytest.fixture
def outage():
    """`with outage("s3")` or `with outage("postgres")` kills that server, and starts it again afterwards."""

    @contextmanager
    def without(server):
        control = [Path(__file__).with_name("with_services.sh"), "--control"]
        subprocess.run([*control, f"stop_{server}"], check=True)
        try:
            yield
        finally:
            subprocess.run([*control, f"start_{server}"], check=True)

    return without
