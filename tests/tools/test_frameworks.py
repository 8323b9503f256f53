"""Each adapter in its real framework, with that framework's fake model.

A driver builds an agent whose model makes the given batches of calls. It returns a function that runs one turn, and
returns the system prompts that the model saw in that turn and the tools' results.
"""

import asyncio
import importlib
import runpy
import sys
from pathlib import Path

import pytest

from memshelf import ConfigError

DEFINITIONS = {"persona": {"read_only": True, "value": "You are patient."}, "human": {"limit": 200}, "embedder": "none"}
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")


@pytest.fixture
def memory(open_memory):
    return open_memory(DEFINITIONS)


def langchain_model(replies):
    pytest.importorskip("langchain")
    from langchain_core.language_models import GenericFakeChatModel

    class Model(GenericFakeChatModel):
        seen: list = []  # noqa: RUF012 (pydantic copies it)

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, *arguments, **options):
            self.seen.append(messages)
            return super()._generate(messages, *arguments, **options)

    return Model(messages=replies)


def langchain_driver(memory, **options):
    model = langchain_model(iter([]))
    from langchain.agents import create_agent
    from langchain_core.messages import AIMessage

    from memshelf.tools.langchain import MemoryMiddleware

    agent = create_agent(model, system_prompt="Be brief.", middleware=[MemoryMiddleware(memory, **options)])

    def turn(calls, is_async):
        asked = [{"name": name, "args": args, "id": f"c{n}"} for n, (name, args) in enumerate(calls)]
        model.messages, model.seen = iter([AIMessage("", tool_calls=asked), AIMessage("Done")]), []
        given = {"messages": ["Hello"]}
        state = asyncio.run(agent.ainvoke(given)) if is_async else agent.invoke(given)
        assert list(state) == ["messages"]
        results = [message for message in model.seen[-1] if message.type == "tool"]
        assert all((each.status == "error") == each.text.startswith("Error") for each in results)
        return [messages[0].text for messages in model.seen], [each.text for each in results]

    return turn


def openai_agents_driver(memory, **options):
    agents = pytest.importorskip("agents")
    from agents.testing import ScriptedModel, assistant_message, function_call

    from memshelf.tools.openai_agents import with_memory

    model = ScriptedModel()
    agent = with_memory(agents.Agent("helper", instructions="Be brief.", model=model), memory, **options)

    def turn(calls, is_async):
        asked = [function_call(name, args, call_id=f"c{n}") for n, (name, args) in enumerate(calls)]
        model.extend([asked, [assistant_message("Done")]])
        config = agents.RunConfig(tracing_disabled=True)
        if is_async:
            asyncio.run(agents.Runner.run(agent, "Hello", run_config=config))
        else:
            agents.Runner.run_sync(agent, "Hello", run_config=config)
        results = [item["output"] for item in model.last_call.input if "output" in item]
        return [call.system_instructions for call in model.calls[-2:]], results

    return turn


def pydantic_ai_driver(memory, **options):
    pai = pytest.importorskip("pydantic_ai")
    from pydantic_ai.models.function import FunctionModel

    from memshelf.tools.pydantic_ai import MemoryToolset

    agent = pai.Agent(instructions="Be brief.", toolsets=[MemoryToolset(memory, **options)])

    def turn(calls, is_async):
        prompts, results = [], []

        def answer(messages, info):
            prompts.append(info.instructions)
            if len(prompts) == 1:
                return pai.ModelResponse([pai.ToolCallPart(name, args) for name, args in calls])
            results.extend(messages[-1].parts)
            return pai.ModelResponse([pai.TextPart("Done")])

        model = FunctionModel(answer)
        asyncio.run(agent.run("Hello", model=model)) if is_async else agent.run_sync("Hello", model=model)
        assert all((each.outcome == "failed") == each.content.startswith("Error") for each in results)
        return prompts, [each.content for each in results]

    return turn


each_driver = pytest.mark.parametrize("driver", [langchain_driver, openai_agents_driver, pydantic_ai_driver])
each_way = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


def insert(text, label="human"):
    return "memory_insert", {"label": label, "new_string": text}


@each_driver
@each_way
def test_parallel_calls_fit_and_lose_nothing(driver, is_async, memory):
    facts = [f"Fact {number} about the garden, of some length" for number in range(12)]
    turn = driver(memory)
    _, results = turn([insert(fact) for fact in facts], is_async)
    assert [result.split(".")[0] for result in results] == ["Inserted"] * 12
    human = memory.blocks["human"].value
    assert len(human) <= 200
    _, [found, _] = turn([("archival_memory_search", {"query": "garden"}), ("memory_status", {})], is_async)
    assert all(fact in human + found for fact in facts)


@each_driver
@each_way
def test_the_prompt_is_fixed_within_a_run_and_fresh_in_the_next(driver, is_async, memory):
    turn, before = driver(memory), memory.render()
    assert turn([insert("Name: Ada")], is_async)[0] == [f"Be brief.\n\n{before}"] * 2
    assert turn([("memory_status", {})], is_async)[0] == [f"Be brief.\n\n{memory.render()}"] * 2
    assert "Name: Ada" in memory.render()


@each_driver
@each_way
def test_a_live_prompt_shows_each_edit(driver, is_async, memory):
    prompts, _ = driver(memory, live=True)([insert("Name: Ada")], is_async)
    assert ["Name: Ada" in prompt for prompt in prompts] == [False, True]


@each_driver
@each_way
def test_mistakes_reach_the_model_and_the_run_goes_on(driver, is_async, memory):
    mistakes = [insert("x", "humna"), insert("x", "persona"), ("memory_insert", {}), ("memory_status", {"name": 1})]
    _, results = driver(memory)([*mistakes, insert("Name: Ada")], is_async)
    causes = ["Did you mean 'human'", "read-only", "label is required", "no parameter 'name'", "Inserted"]
    assert all(cause in result for cause, result in zip(causes, results, strict=True))


@each_driver
def test_groups_choose_the_tools(driver, memory):
    driver(memory, groups="manage")([("memory_create", {"label": "plans"})], False)
    assert "plans" in memory.blocks


def test_langchain_keeps_cache_marks_and_drops_only_claudes_old_thinking(memory):
    model = langchain_model(iter(["Done"]))
    from langchain.agents import create_agent
    from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

    from memshelf.tools.langchain import MemoryMiddleware

    marked = {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}
    thinking, text = {"type": "thinking", "thinking": "Hm", "signature": "s"}, {"type": "text", "text": "Hi"}
    reasoning, claude = {"type": "reasoning", "id": "r1"}, {"model_provider": "anthropic"}
    history = [
        HumanMessage("One"),
        AIMessage([thinking, text], response_metadata=claude),
        AIMessage([reasoning, text], response_metadata={"model_provider": "openai"}),
        HumanMessage("Two"),
        AIMessage([thinking], tool_calls=[{"name": "memory_status", "args": {}, "id": "c"}], response_metadata=claude),
        ToolMessage("Fine", tool_call_id="c"),
    ]
    agent = create_agent(model, system_prompt=SystemMessage([marked]), middleware=[MemoryMiddleware(memory)])
    state = agent.invoke({"messages": history})
    system, *sent = [message.content for message in model.seen[0]]
    assert system == [marked, {"type": "text", "text": memory.render()}]
    assert sent == ["One", [text], [reasoning, text], "Two", [thinking], "Fine"]
    assert state["messages"][1].content == [thinking, text]


def test_a_checkpointed_thread_keeps_its_prompt_over_a_pause_and_renews_it_next_turn(memory):
    model = langchain_model(iter([]))
    from langchain.agents import create_agent
    from langchain_core.messages import AIMessage
    from langgraph.checkpoint.memory import InMemorySaver

    from memshelf.tools.langchain import MemoryMiddleware

    name, args = insert("Name: Ada")
    model.messages = iter([AIMessage("", tool_calls=[{"name": name, "args": args, "id": "c"}]), "Done", "Again"])
    middleware, thread = [MemoryMiddleware(memory)], {"configurable": {"thread_id": "1"}}
    agent = create_agent(model, middleware=middleware, checkpointer=InMemorySaver(), interrupt_after=["tools"])
    for given in ({"messages": ["Hello"]}, None, {"messages": ["And now?"]}):
        agent.invoke(given, thread)
    assert ["Name: Ada" in messages[0].text for messages in model.seen] == [False, False, True]


def test_openai_agents_keep_their_own_tools_and_instructions_and_may_send_null(open_memory):
    agents = pytest.importorskip("agents")
    import jsonschema

    from memshelf.tools.openai_agents import with_memory

    @agents.function_tool
    def weather() -> str:
        return "Rain"

    memory = open_memory({"human": {}, "task": {"kind": "state"}})
    plain = agents.Agent("helper", instructions=lambda run, agent: f"Serve {run.context}.", tools=[weather])
    agent = with_memory(plain, memory)
    assert asyncio.run(agent.get_system_prompt(agents.RunContextWrapper("Ada"))) == f"Serve Ada.\n\n{memory.render()}"
    assert plain.tools == agent.tools[:1] == [weather]
    tools = {tool.name: tool for tool in agent.tools}
    assert [name for name in tools if not tools[name].strict_json_schema] == ["state_update"]
    schema = tools["archival_memory_search"].params_json_schema
    jsonschema.validate(dict.fromkeys(schema["properties"]) | {"query": "x"}, schema)


def test_arguments_that_are_no_json_object_are_a_mistake_like_any_other(memory):
    assert "not valid JSON" in openai_agents_driver(memory)([("memory_insert", '{"label": ')], True)[1][0]
    assert "one JSON object" in pydantic_ai_driver(memory)([("memory_insert", "[1]")], True)[1][0]


@pytest.mark.parametrize(
    ("module", "package", "extra"),
    [
        ("langchain", "langchain", "langchain"),
        ("openai_agents", "agents", "openai-agents"),
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
        ("anthropic_memory", "anthropic", "anthropic"),
        ("mcp_server", "mcp", "mcp"),
    ],
)
def test_a_missing_extra_gives_the_install_line(module, package, extra, monkeypatch):
    for name in [package, *(name for name in sys.modules if name.startswith(f"{package}."))]:
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, f"memshelf.tools.{module}", raising=False)
    with pytest.raises(ConfigError, match=rf"pip install .*\[{extra}\]"):
        importlib.import_module(f"memshelf.tools.{module}")


@pytest.mark.parametrize(
    ("example", "package"),
    [
        ("with_langchain", "langchain"),
        ("with_openai_agents", "agents"),
        ("with_pydantic_ai", "pydantic_ai"),
        ("with_anthropic_memory_tool", "anthropic"),
    ],
)
def test_the_examples_run(example, package, monkeypatch, capsys):
    pytest.importorskip(package)
    monkeypatch.setattr(sys, "argv", [example])
    runpy.run_path(str(EXAMPLES / f"{example}.py"), run_name="__main__")
    assert "Name: Ada\n</memory_block>" in capsys.readouterr().out
