// Each block's size over time, one lane a block, with the monitor's actions marked on it.

const { start, end } = data.timeline;
// A little of the width is left at the end, so that the last size shows as a line.
const across = (at) => (end > start ? ((at - start) / (end - start)) * 0.985 : 0);

function describePoint(point) {
  const actions = Object.entries(point.actions).map(([kind, count]) => (count > 1 ? `${kind} ×${number(count)}` : kind));
  const changes = point.changes > 1 ? [counted(point.changes, "change")] : [];
  return `${dayAndTime(point.at)}: ${[counted(point.size, "character"), ...changes, ...actions].join(", ")}`;
}

/** Marks of one kind that would cover each other are drawn once. */
function marksOf(points, place, width) {
  const last = new Map();
  return points.flatMap((point) =>
    Object.keys(point.actions).flatMap((kind) => {
      if ((across(point.at) - (last.get(kind) ?? -1)) * width < 13) return [];
      last.set(kind, across(point.at));
      return place(mark(kind), point);
    }),
  );
}

function lane([label, points]) {
  const block = data.blocks.find((each) => each.label === label);
  const peak = Math.max(...points.map((point) => point.peak));
  // A block far under its limit would be a flat line, so it gets a scale of its own.
  const showsLimit = block && !block.max_tokens && peak > block.limit / 10;
  const top = Math.max(showsLimit ? block.limit : 2 * peak, peak, 1);
  const [x, y] = [(at) => (across(at) * 100).toFixed(2), (size) => (100 - (size / top) * 100).toFixed(2)];
  const steps = points.map((point) => `H${x(point.at)}V${y(point.peak)}V${y(point.size)}`);
  const outline = `M${x(points[0].at)},100${steps.join("")}H100`;
  const rule = (name, size) => el(`line.${name}`, { x1: 0, x2: 100, y1: y(size), y2: y(size) });
  const place = (node, point) => {
    setProperties(node, { style: { left: css(across(point.at)), bottom: css(point.size / top) } });
    return node;
  };

  const cursor = el("span.cursor");
  const readout = el("span.readout");
  const plot = el(
    "div.plot",
    { tabindex: 0, role: "slider", "aria-label": `Size of ${label}`, "aria-valuemin": 0, "aria-valuemax": points.length - 1 },
    el(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
      el("path.area", { d: `${outline}V100Z` }),
      showsLimit && peak > block.limit && rule("limit", block.limit),
      showsLimit && block.threshold && rule("threshold", block.threshold * block.limit),
      el("path.outline", { d: outline }),
    ),
    marksOf(points, place, Math.min(innerWidth, 1200) * 0.75),
    cursor,
    readout,
  );

  let current;
  function pointAt(index) {
    current = Math.min(Math.max(index, 0), points.length - 1);
    place(cursor, points[current]);
    readout.textContent = describePoint(points[current]);
    readout.classList.toggle("late", across(points[current].at) > 0.5);
    setProperties(plot, { "aria-valuenow": current, "aria-valuetext": readout.textContent });
  }
  pointAt(points.length - 1);
  plot.addEventListener("pointermove", (event) => {
    const box = plot.getBoundingClientRect();
    const distances = points.map((point) => Math.abs(across(point.at) - (event.clientX - box.left) / box.width));
    pointAt(distances.indexOf(Math.min(...distances)));
  });
  plot.addEventListener("keydown", (event) => {
    const next = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: points.length }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    pointAt(next);
  });

  const scale = showsLimit ? `limit ${number(block.limit)}` : `peak ${number(peak)}${block ? "" : ", deleted"}`;
  const name = el("a", { href: "#history", title: "Show its history", onclick: () => showHistoryOf(label) }, stored(label));
  return el("div.lane", el("div.name", name, el("span.muted", scale)), plot);
}

function drawCharts() {
  const order = new Map(data.blocks.map((block, index) => [block.label, index]));
  const lanes = Object.entries(data.timeline.points)
    .filter(([, points]) => points.some((point) => point.peak > 0 || Object.keys(point.actions).length))
    .sort(([a], [b]) => (order.get(a) ?? order.size) - (order.get(b) ?? order.size));
  if (!lanes.length) return section("sizes", heading("Size over time"), el("p.empty", "Nothing has been written yet."));

  const totals = new Map();
  for (const point of lanes.flatMap(([, points]) => points)) {
    for (const [kind, count] of Object.entries(point.actions)) totals.set(kind, (totals.get(kind) ?? 0) + count);
  }
  const legend = el(
    "ul.legend",
    [...totals].map(([kind, count]) => el("li", mark(kind), kind, el("b", number(count)))),
    data.blocks.some((block) => block.threshold) && el("li", el("span.dashes"), "threshold"),
  );
  const isShort = end - start < 2 * 86400;
  const format = formatter(isShort ? { timeStyle: "medium" } : { dateStyle: "medium" });
  const ticks = (end > start ? [start, (start + end) / 2, end] : [start]).map((at) => el("span", format(at)));
  const [list, more] = paged(el("div"), lanes, lane, 20);
  section("sizes", heading("Size over time", legend), list, el("div.axis.muted", ticks), more);
}
