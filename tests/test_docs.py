"""Runs every example in the README and the docs."""

import re
from pathlib import Path

import pytest

import memshelf
from memshelf import Memory
from memshelf.blocks.definitions.loading import load_definitions
from memshelf.blocks.definitions.settings import BlockSettings, Definitions
from memshelf.tools.catalog import TOOLS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"(<!-- not run -->\n)?^```(python|yaml)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def examples(page):
    return [(language, code) for skipped, language, code in EXAMPLE.findall(page.read_text("utf-8")) if not skipped]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.stem)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, code in examples(page):
        if language == "yaml":
            Path("blocks.yaml").write_text(code, "utf-8")
            load_definitions("blocks.yaml")
        else:
            exec(compile(code, page.name, "exec"), names)
    for value in names.values():
        if isinstance(value, Memory):
            value.close()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_tools_page_has_every_tool_with_its_parameters():
    rows = re.findall(r"^\| (\w+) \| (\**)`(\w+)\((.*?)\)`", (ROOT / "docs/tools.md").read_text("utf-8"), re.MULTILINE)
    assert rows == [
        (tool.group, "**" * tool.is_default, tool.name, ", ".join(tool.parameters["properties"]))
        for tool in TOOLS.values()
    ]


@pytest.mark.parametrize(
    ("settings", "heading"), [(Definitions, "Settings for the whole memory"), (BlockSettings, "Settings for a block")]
)
def test_the_definitions_page_has_every_setting(settings, heading):
    section = (ROOT / "docs/definitions.md").read_text("utf-8").split(heading)[1].split("\n## ")[0]
    names = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|([^|]+)", section, re.MULTILINE)))
    assert sorted(names) == sorted(settings.model_fields)


def test_the_public_names_stay():
    errors = ["ConfigError", "DoesNotFitError", "InputError", "MemshelfError", "ModelError", "NotFoundError"]
    assert sorted(memshelf.__all__) == sorted(["Memory", "Record", "StoreError", *errors])
