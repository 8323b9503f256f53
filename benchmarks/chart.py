"""Draws the benchmarks' one chart from the figures that recall.py and speed.py saved.

python benchmarks/chart.py RECALL.json SPEED.json [--out docs/benchmarks.svg]
"""

import argparse
import json
from html import escape
from pathlib import Path

from speed import ROWS

Panel = tuple[str, dict[str, float]]  # a title, and a figure for each bar

RANKERS = {"python@10": "memshelf", "sum@10": "Vectors + BM25", "vectors@10": "Vectors alone"}
ARCHIVES = ["LoCoMo turns", "LoCoMo facts, shuffled", "BEAM messages"]
SYSTEMS = {"memshelf": "memshelf", "langgraph": "LangGraph", "mem0": "mem0"}
TIMINGS = ["search_large", "insert", "insert_search", "bulk", "start", "memory"]

COLUMNS, MARGIN, PANEL_WIDTH, PANEL_HEIGHT = 3, 20, 300, 108
LABEL_WIDTH, LONGEST_BAR, BAR_PITCH = 100, 135, 22
OURS, OTHERS, INK = "#0b6bcb", "#aab2bd", "#1f2328"


def text(x: float, y: float, words: str, size: int = 12, weight: str = "normal") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" font-size="{size}" font-weight="{weight}">{escape(words)}</text>'


def draw_panel(left: int, top: int, panel: Panel, full: float | None) -> list[str]:
    """Bars from zero. The longest possible one stands for `full`, or else for the panel's largest figure."""
    title, figures = panel
    shapes = [text(left, top, title, weight="bold")]
    for number, (name, figure) in enumerate(figures.items()):
        x, y = left + LABEL_WIDTH, top + 10 + number * BAR_PITCH
        width = LONGEST_BAR * figure / (full or max(figures.values()))
        shapes += [
            text(left, y + 12, name),
            f'<rect x="{x}" y="{y}" width="{width:.1f}" height="16" fill="{OURS if name == "memshelf" else OTHERS}"/>',
            text(x + width + 5, y + 12, f"{figure:,.{2 if figure < 1 else 1 if figure < 100 else 0}f}"),
        ]
    return shapes


def draw(recall: dict, speed: dict) -> str:
    found = [(name, {RANKERS[key]: recall[name][key] for key in RANKERS}) for name in ARCHIVES if name in recall]
    costs = [
        (ROWS[key].format(**speed["sizes"]), {SYSTEMS[name]: each[key] for name, each in speed["systems"].items()})
        for key in TIMINGS
    ]
    shapes, top = [], MARGIN + 12
    for heading, panels, full in (
        ("Share of the evidence in the top 10: longer is better", found, 1.0),
        ("Time and memory: shorter is better", costs, None),
    ):
        shapes.append(text(MARGIN, top, heading, 15, "bold"))
        for number, panel in enumerate(panels):
            row, column = divmod(number, COLUMNS)
            shapes += draw_panel(MARGIN + column * PANEL_WIDTH, top + 28 + row * PANEL_HEIGHT, panel, full)
        top += 36 + PANEL_HEIGHT * -(-len(panels) // COLUMNS)
    width, height = MARGIN + COLUMNS * PANEL_WIDTH, top - MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" '
            f'fill="{INK}" role="img"><title>Recall, speed and memory of memshelf beside baselines and peers</title>',
            f'<rect width="{width}" height="{height}" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recall", type=Path)
    parser.add_argument("speed", type=Path)
    parser.add_argument("--out", type=Path, default=Path("docs/benchmarks.svg"))
    options = parser.parse_args()
    chart = draw(json.loads(options.recall.read_bytes()), json.loads(options.speed.read_bytes()))
    options.out.write_text(chart, encoding="utf-8")


if __name__ == "__main__":
    main()
