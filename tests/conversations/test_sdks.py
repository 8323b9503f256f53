"""The examples and the `llm` setting, with the real SDKs against the stand-in."""

import runpy
import threading
from pathlib import Path

import pytest

from memshelf import ConfigError
from memshelf.blocks.definitions.llm_endpoint import EndpointLlm

openai, anthropic = pytest.importorskip("openai"), pytest.importorskip("anthropic")

EXAMPLES = Path(__file__).parents[2] / "examples"
KEY = "sk-made-up-for-this-test"
NOTES = "Ada likes green tea in the morning.\nAda really enjoys drinking tea that is green."


@pytest.mark.parametrize("name", ["openai", "anthropic"])
def test_the_example_agents_outlast_their_window_and_a_restart(name, api, url, tmp_path, monkeypatch, capsys):
    def run(*lines):
        monkeypatch.setattr("sys.stdin", lines)
        runpy.run_path(str(EXAMPLES / f"chat_{name}.py"), run_name="__main__")

    def script(request):
        last = str(request["messages"][-1])
        if "Inserted" in last:
            return "I will remember."
        if "I am Ada" in last[-20:]:
            return [("memory_insert", {"label": "human", "new_string": "Name: Ada"})]
        return "In Leeds." if "born in Leeds" in last else "1a2b" * 450  # many tokens, but quick to embed

    api.window, api.script = 32_000, script
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(f"{name.upper()}_API_KEY", KEY)
    monkeypatch.setenv(f"{name.upper()}_BASE_URL", f"{url}/v1" if name == "openai" else url)
    monkeypatch.setattr("sys.argv", ["chat.py", "some-model"])
    run("I am Ada\n", "I was born in Leeds.\n", "\n", *(f"Go on with story {number}.\n" for number in range(18)))
    assert "Name: Ada" in str(api.requests[-1].get("system") or api.requests[-1]["messages"][0])
    assert "born in Leeds" not in str(api.requests[-1]["messages"][:3])
    run("Where was I born?\n")
    assert capsys.readouterr().out.startswith("I will remember.")
    assert "born in Leeds" in str(api.requests[-1])


def test_the_responses_sdk_takes_requests_and_gives_replies(open_chat, api, url):
    memory, chat = open_chat()
    answers = iter([[("memory_insert", {"label": "notes", "new_string": "Name: Ada"})], "Noted."])
    api.script = lambda request: next(answers)
    chat.add({"role": "user", "content": "I am Ada."})
    with openai.OpenAI(api_key=KEY, base_url=f"{url}/v1") as client:
        for _ in range(2):
            reply = client.responses.create(model="m", **chat.request("openai-responses"))
            chat.add(reply.output)
            chat.add(chat.run_tools(reply))
    assert memory.blocks["notes"].value == "Name: Ada"
    assert api.requests[-1]["input"][1] == {
        "type": "reasoning",
        "id": "rs_1",
        "summary": [],
        "encrypted_content": "opaque",
    }


def test_the_stand_in_refuses_what_the_real_apis_refuse(api, url):
    hello = {"role": "user", "content": "Hello"}
    with anthropic.Anthropic(api_key=KEY, base_url=url) as client:

        def send(*messages, system="First"):
            return client.messages.create(model="m", max_tokens=500, system=system, messages=messages)

        thought = {"role": "assistant", "content": send(hello).content}
        call = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "x", "input": {}}]}
        send(hello, thought, hello)
        with pytest.raises(anthropic.BadRequestError, match="another prefix"):
            send(hello, thought, hello, system="Second")
        with pytest.raises(anthropic.BadRequestError, match="without its result"):
            send(hello, call, hello)
        with pytest.raises(anthropic.BadRequestError, match="over the window"):
            send(hello, system="word " * 3_600)
    with pytest.raises(api.refusal, match="without its call"):
        api.check("openai", {"messages": [{"role": "tool", "tool_call_id": "a"}]})


def rethought(open_memory, timeout="20s", **llm):
    memory = open_memory(
        {"llm": {"model": "small", **llm}, "rethink_timeout": timeout, "embedder": "none", "notes": {}}
    )
    memory.blocks["notes"].insert(NOTES)
    memory.blocks["notes"].rethink()
    return memory.blocks["notes"].value


def test_the_llm_setting_rethinks_and_its_key_is_not_stored(open_memory, api, url, monkeypatch, tmp_path):
    monkeypatch.setenv("MY_KEY", KEY)
    api.script = lambda request: "Ada likes green tea."
    assert rethought(open_memory, base_url=f"{url}/v1", api_key_env="MY_KEY") == "Ada likes green tea."
    assert (api.requests[0]["model"], api.headers[0]["Authorization"]) == ("small", f"Bearer {KEY}")
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_openais_key_does_not_go_to_another_server_unasked(open_memory, api, url, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    rethought(open_memory, base_url=f"{url}/v1")
    assert api.headers and KEY not in str(api.headers[0])


def test_nothing_is_sent_without_the_setting(open_memory, api, url, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
    block = open_memory().blocks["notes"]
    block.insert(NOTES)
    block.rethink()
    assert api.headers == []


def test_a_failure_is_explained_without_the_key(open_memory, api, url, monkeypatch, caplog):
    def refuse(request):
        raise api.refusal(f"Incorrect key {KEY}")

    api.script = refuse
    monkeypatch.delenv("MY_KEY", raising=False)
    assert "green tea" in rethought(open_memory, base_url=f"{url}/v1", api_key_env="MY_KEY")
    assert "MY_KEY is not set" in caplog.text
    monkeypatch.setenv("MY_KEY", KEY)
    rethought(open_memory, base_url=f"{url}/v1", api_key_env="MY_KEY")
    assert "BadRequestError (400)" in caplog.text
    assert KEY not in caplog.text


def test_a_server_that_hangs_times_out(open_memory, api, url):
    released = threading.Event()
    api.script = lambda request: released.wait() and "Too late."
    settings = open_memory({"llm": {"model": "m", "base_url": f"{url}/v1"}, "notes": {}}).core.view.definitions.llm
    with pytest.raises(Exception, match="APITimeoutError"):
        EndpointLlm(settings, 0.1)("Hello")
    released.set()


@pytest.mark.parametrize(
    "llm",
    [
        {"model": "m", "api_key": KEY},
        {"model": "m", "api_key_env": KEY},
        {"model": "m", "base_url": f"https://me:{KEY}@example.com"},
        {"model": "m", "base_url": f"https://example.com/?key={KEY}"},
        {"base_url": "https://example.com"},
    ],
)
def test_a_key_in_the_definitions_is_refused_and_not_repeated(open_memory, llm):
    with pytest.raises(ConfigError, match="llm") as caught:
        open_memory({"llm": llm, "notes": {}})
    assert KEY not in str(caught.value)
