"""Ctrl-C is caught at each moment of a write in turn, and its traceback is kept, as a notebook keeps it."""

import os
import sqlite3
import sys
import threading
from contextlib import ExitStack, closing, suppress
from dis import opmap
from itertools import count

import pytest

from memshelf import InputError
from memshelf.base.interrupts import interrupt_safe
from memshelf.base.store.database import open_store
from memshelf.base.store.forking import fork_guard
from memshelf.base.store.properties import get_property, set_property

# Python swallows an interrupt that lands in a finalizer, and reports it.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


def interrupted(work, step=1):
    """Runs `work` again and again, with a later interrupt each time, and yields what each run raised."""
    for moment in count(0, step):
        left, raised = moment, None

        def interrupt(frame, event, _):
            nonlocal left
            # Python handles signals after a built-in returns, and where a function starts or a generator resumes.
            resumes = event == "call" and frame.f_code.co_code[frame.f_lasti] == opmap["RESUME"]
            if (resumes or event == "c_return") and (left := left - 1) < 0:
                raise KeyboardInterrupt

        try:
            sys.setprofile(interrupt)
            work()
            sys.setprofile(None)
        except BaseException as error:
            sys.setprofile(None)
            raised = error
        if left >= 0:
            assert moment > 0 and raised is None
            return
        yield raised


def assert_nothing_is_locked(store):
    if store.folder:
        with closing(sqlite3.connect(store.folder / "memory.db", timeout=0, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
        assert store.folder not in [folder for _, folder in fork_guard._uses.copy().values()], "A fork would wait."
    done = []

    def write():
        with store.write() as connection:
            set_property(connection, "mark", None)
        done.append(True)

    (thread := threading.Thread(target=write, daemon=True)).start()
    thread.join(60)
    assert done


@pytest.mark.parametrize("fails", [False, True])
def test_an_interrupted_transaction_frees_every_lock_and_is_whole_or_absent(place, fails):
    store = open_store(place["store"])

    def write():
        with suppress(InputError), store.write() as connection:
            set_property(connection, "mark", "set")
            set_property(connection, "other", value)
            if fails:
                raise InputError("The interrupt may land in the rollback.")

    value = "first"
    write()
    for _kept in interrupted(write):
        with store.read() as connection:
            assert (get_property(connection, "mark") == "set") == (get_property(connection, "other") == value)
        assert_nothing_is_locked(store)
        value = os.urandom(8).hex()


def test_a_memory_works_after_an_interrupted_edit(open_memory):
    memory = open_memory({"embedder": "none", "blocks": {"notes": {}}})
    notes = memory.blocks["notes"]
    notes.insert("first")
    for number, _kept in enumerate(interrupted(lambda: notes.replace(notes.value, "interrupted"), step=7)):
        with memory.core.store.maintainer(wait=False) as chosen:
            assert chosen
        assert_nothing_is_locked(memory.core.store)
        notes.replace(notes.value, f"edit {number}")
        assert notes.value == f"edit {number}"


def test_an_interrupt_safe_manager_works_in_an_exit_stack():
    steps = []

    @interrupt_safe
    def manager():
        with suppress(KeyError):
            yield "entered"
        steps.append("left")

    with ExitStack() as stack:
        steps.append(stack.enter_context(manager()))
        raise KeyError
    assert steps == ["entered", "left"]
