// The head of the page, and the order of drawing.

function drawTop() {
  const tile = (target, figure, title) => el("a.tile", { href: `#${target}` }, el("b", figure), el("span.muted", title));
  const share = percent(data.tokens / Math.max(data.budget, 1));
  const plural = (count, noun) => (count === 1 ? noun : `${noun}s`);
  const count = (target, total, noun) => tile(target, number(total), plural(total, noun));
  document.title = `Memory of ${data.agent}`;
  section(
    "top",
    el("div", el("h1", "Memory of ", stored(data.agent)), el("p.muted", `memshelf · ${dayAndTime(data.now)} ${data.timezone}`)),
    el(
      "nav",
      { "aria-label": "Sections" },
      tile("window", [share, el(`span.health.${data.health}`, data.health)], "of the token budget"),
      count("blocks", data.warnings.length, "warning sign"),
      count("history", data.timeline.changes, "change"),
      count("archive", data.archive.passages, "passage"),
    ),
  );
}

drawTop();
drawWindow();
drawBlocks();
drawCharts();
drawHistory();
drawArchive();
