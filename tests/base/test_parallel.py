import os
import threading
from functools import partial

import pytest

from memshelf.base.parallel import ProcessLock, run_all


def test_functions_run_side_by_side_and_answer_in_order():
    together = threading.Barrier(3, timeout=60)

    def meet(number):
        together.wait()
        return number

    assert run_all([partial(meet, number) for number in range(9)], threads=3) == list(range(9))
    assert run_all([]) == []


def test_a_failure_is_raised_and_stops_the_rest():
    ran = []
    with pytest.raises(ZeroDivisionError):
        run_all([lambda: 1 / 0, lambda: ran.append(True)], threads=1)
    assert not ran


def test_the_work_is_done_when_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert run_all([lambda: 1, lambda: 2]) == [1, 2]


def test_a_child_does_not_inherit_a_held_lock(monkeypatch):
    lock = ProcessLock()
    with lock():
        assert lock().locked()
        monkeypatch.setattr(os, "getpid", lambda: -1)
        assert not lock().locked()
