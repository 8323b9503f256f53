"""Crashes, crowds, forks and failing disks, each in real processes. `make stress` runs the first two at length."""

import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from memshelf import Memory

HERE = Path(__file__).parent


def python(*arguments, prefix=()):
    done = subprocess.run([*prefix, sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    return done.stdout


def program(code, store, **options):
    start = "import os, sys, time\nfrom memshelf import Memory, StoreError\nstore = sys.argv[1]\n"
    return python("-c", start + dedent(code), store, **options)


def everything(store):
    with Memory(None, store, embedder="none") as memory:
        return sorted(each.text for each in (*memory.blocks["notes"].entries, *memory.archive))


@pytest.mark.parametrize("work", ["writing", "draining", "reembedding", "importing"])
def test_a_killed_process_loses_and_repeats_nothing(tmp_path, work):
    assert "3 kills" in python(HERE / "crashes.py", tmp_path, 3, work)


def test_a_crowd_on_one_block_loses_no_update(place):
    assert "270 writes" in python(HERE / "crowd.py", place["store"], 3, 3, 10)


def test_a_memory_that_is_never_closed_exits_and_keeps_its_writes(place):
    code = """
        memory = Memory({"notes": {}}, store)
        memory.maintain_every("0.1s")
        memory.archive.insert_many(f"Note {number}" for number in range(300))
        time.sleep(0.5)
    """
    program(code, place["store"])
    assert len(everything(place["store"])) == 300


def test_forked_children_use_their_parents_memory(tmp_path):
    code = """
        memory = Memory({"notes": {"limit": 50}}, store)
        memory.archive.insert("The parent's note.")
        memory.maintain()
        memory.archive.search("note")
        children = []
        for number in range(3):
            if not (child := os.fork()):
                memory.blocks["notes"].insert(f"Child {number} wrote.")
                memory.archive.insert(f"Ticket T{number} is open.")
                assert memory.archive.search(f"T{number}")[0].text == f"Ticket T{number} is open."
                memory.maintain()
                sys.exit()
            children.append(child)
        assert [os.waitpid(child, 0)[1] for child in children] == [0, 0, 0]
        assert memory.archive.search("T2")[0].text == "Ticket T2 is open."
    """
    program(code, tmp_path)
    assert len(everything(tmp_path)) == 7


def test_a_child_that_outlives_its_parent_keeps_its_writes(tmp_path):
    """SQLite's locks are not inherited. If the child believed that it had them, others would delete its log."""
    code = """
        import gc, subprocess
        gc.disable()
        memory, parent = Memory({"notes": {}}, store), os.getpid()
        memory.blocks["notes"].insert("a")
        ready, tell = os.pipe()
        if os.fork():
            os.read(ready, 1)
            sys.exit()
        memory.blocks["notes"].insert("b")
        os.write(tell, b".")
        while os.getppid() == parent:
            time.sleep(0.01)
        look = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('SELECT * FROM facts'); db.close()"
        subprocess.run([sys.executable, "-c", look, store + "/memory.db"], check=True)
        memory.blocks["notes"].insert("c")
        os._exit(0)
    """
    program(code, tmp_path)
    assert everything(tmp_path) == ["a", "b", "c"]


def test_a_disk_that_takes_no_more_is_a_clear_error_and_recovers(tmp_path):
    code = """
        import resource
        memory = Memory({"notes": {"limit": 2000}}, store, embedder="none")
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, resource.RLIM_INFINITY))
        for number in range(1000):
            result = memory.call("memory_insert", {"label": "notes", "new_string": f"{number:04} {'x' * 500}"})
            if result.is_error:
                break
        assert "disk has room" in result.text, result.text
        assert f"{number:04}" not in memory.render()
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))
        try:
            memory.maintain()
            sys.exit("Nothing can have been written.")
        except StoreError:
            pass
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        memory.maintain()
        print(number)
    """
    written = int(program(code, tmp_path))
    assert written > 4
    assert [text[:4] for text in everything(tmp_path)] == [f"{number:04}" for number in range(written)]


def test_a_read_only_folder_is_a_clear_error(tmp_path):
    program('Memory({"notes": {}}, store).blocks["notes"].insert("Kept.")', tmp_path)
    subprocess.run(["chmod", "-R", "a-w", tmp_path], check=True)
    code = """
        try:
            Memory({"notes": {}}, store).blocks["notes"].insert("Refused.")
        except StoreError as error:
            print(error)
    """
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []  # root may write anywhere
    message = program(code, tmp_path, prefix=as_a_user)
    subprocess.run(["chmod", "-R", "u+w", tmp_path], check=True)
    assert str(tmp_path) in message and "may write there" in message
    assert everything(tmp_path) == ["Kept."]


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_a_memory_for_each_request_holds_no_more_files_or_threads(tmp_path):
    code = """
        import gc, onnxruntime
        def serve(agents):
            for agent in agents:
                memory = Memory({"notes": {}}, store, f"agent{agent}")
                memory.archive.insert(f"Agent {agent} likes tea.")
                assert [hit.text for hit in memory.archive.search("drinks")] == [f"Agent {agent} likes tea."]
            return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))
        (files, threads), (later_files, later_threads) = serve(range(20)), serve(range(20, 200))
        assert later_files <= files + 6 and later_threads <= threads + 4, (files, later_files, threads, later_threads)
        gc.collect()
        kinds = [type(each) for each in gc.get_objects()]
        print(kinds.count(onnxruntime.InferenceSession), kinds.count(Memory))
    """
    assert program(code, tmp_path).split() == ["1", "0"]


def test_a_worker_thread_goes_on_after_the_main_thread_has_returned(tmp_path):
    code = """
        import threading
        memory = Memory({"notes": {}}, store)
        def serve():
            threading.main_thread().join()
            memory.archive.insert_many(["Ada cannot eat peanuts.", "The bus is late.", "Paris is in France."])
            print(memory.archive.search("allergy")[0].text)
            memory.maintain()
            memory.purge(text="Paris")
            print(len(list(memory.archive)))
        threading.Thread(target=serve).start()
    """
    assert program(code, tmp_path).splitlines() == ["Ada cannot eat peanuts.", "2"]


def test_a_fork_hook_is_installed_by_the_first_store_and_not_by_an_import(tmp_path):
    code = """
        import os, sys
        hooks = []
        os.register_at_fork = lambda **_: hooks.append(sys._getframe(1).f_globals["__name__"])
        ours = lambda: sum(name.startswith("memshelf") for name in hooks)
        from memshelf import Memory
        print(ours())
        Memory({"notes": {}}, sys.argv[1] + "/first"), Memory({"notes": {}}, sys.argv[1] + "/second")
        print(ours())
    """
    assert python("-c", dedent(code), tmp_path).split() == ["0", "1"]


def test_a_purge_clears_the_files_of_an_archive_that_shares_its_folder_with_many_tables(tmp_path):
    import lancedb

    with Memory({"notes": {}}, tmp_path / "store", archive=tmp_path / "archive", embedder="none") as memory:
        memory.archive.insert_many(["The code is xylophone.", "Kept."])
        memory.maintain()
        database = lancedb.connect(tmp_path / "archive")
        for number in range(110):
            database.create_table(f"another_{number}", [{"number": number}])
        memory.purge(text="xylophone")
    [ours] = [name for name in database.list_tables() if not name.startswith("another_")]
    assert database.open_table(ours).to_arrow()["text"].to_pylist() == ["Kept."]
    assert len(list(database.list_tables())) == 111
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"xylophone" in path.read_bytes()]


def test_object_storage_that_never_answers_is_given_up_on(tmp_path):
    """The wait is the number of requests times the time allowed for each, so the test counts the requests."""
    code = """
        import socket, threading
        silent, requests = socket.create_server(("127.0.0.1", 0)), []
        def accept():
            while True:
                requests.append(silent.accept())
        threading.Thread(target=accept, daemon=True).start()
        for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
            del os.environ[name]
        os.environ.update(
            AWS_ENDPOINT=f"http://127.0.0.1:{silent.getsockname()[1]}", AWS_ALLOW_HTTP="true", AWS_REGION="us-east-1",
            AWS_ACCESS_KEY_ID="dummy-id", AWS_SECRET_ACCESS_KEY="dummy-secret", AWS_EC2_METADATA_DISABLED="true",
            AWS_TIMEOUT="1h",  # so that only memshelf's own limit can end the wait
        )
        memory = Memory({"notes": {}}, store, archive="s3://bucket/prefix", embedder="none")
        memory.archive.insert("It waits in the inbox.")
        try:
            memory.maintain()
        except StoreError as error:
            print(error)
        assert 0 < len(requests) <= 6, len(requests)
        assert memory.archive.search("inbox")
    """
    assert "the object storage does not answer" in program(code, tmp_path)
