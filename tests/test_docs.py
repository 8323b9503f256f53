"""Runs every example in the README and the docs."""

import re
from pathlib import Path

import pytest

from memshelf import Memory
from memshelf.blocks.definitions import load_definitions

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
