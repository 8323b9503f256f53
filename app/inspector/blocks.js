// The blocks as tabs, and the chosen one's warning signs and entries.

const NEXT_OUT = 3;

const warningsOf = (block) => data.warnings.filter((warning) => warning.label === block.label);

function flagsOf(block) {
  const flags = [block.parked && "parked", block.read_only && "read-only", block.shared && "shared"];
  return [...flags, block.kind !== "text" && block.kind].filter(Boolean).map((flag) => el("span.tag", flag));
}

function policyOf(block) {
  if (block.read_only) return "It is read-only, so nothing leaves it.";
  if (block.kind === "state") return "It is rewritten, and only fields marked as trimmable are shortened.";
  const { older_than: age, keep_last: count, every } = block.rotate ?? {};
  const rules = [
    age && `Keeps entries for ${span(age)}.`,
    count != null && `Keeps the last ${number(count)}.`,
    every && `Starts afresh every ${every}.`,
  ].filter(Boolean);
  if (block.overflow.includes("reject")) rules.push("Refuses a write past its limit.");
  else if (block.overflow.length) rules.push(`Past ${percent(block.threshold)}: ${block.overflow.join(", then ")}.`);
  return rules.join(" ") || "When it is full, its lowest-scoring entries are archived.";
}

function entryRow(entry) {
  const isNext = entry.turn && entry.turn <= NEXT_OUT;
  return el(
    "tr",
    el(
      "td",
      stored(entry.text),
      entry.pinned && el("span.tag.pinned", "pinned"),
      entry.expires && !entry.pinned && el("span.tag", "expires ", relative(entry.expires)),
      entry.tags.map((tag) => el("span.tag", stored(tag))),
    ),
    el("td.figure", relative(entry.at)),
    el("td.figure", entry.score.toFixed(3)),
    el("td.figure", entry.turn ? el(isNext ? "span.tag.next" : "span", entry.turn === 1 ? "next" : `#${entry.turn}`) : "stays"),
  );
}

function entryTable(block) {
  if (!block.entries.length) return el("p.empty", "This block is empty.");
  const [rows, more] = paged(el("tbody"), block.entries, entryRow, 100);
  const titles = [
    el("th", "Entry"),
    el("th.figure", "Written"),
    el("th.figure", { title: "Importance × recency × use" }, "Score"),
    el("th.figure", { title: "The order in which entries leave when room is needed" }, "Leaves"),
  ];
  return el("div.entries", { tabindex: 0, role: "group", "aria-label": "Entries" }, el("table", el("thead", el("tr", titles)), rows), more);
}

function blockDetail(block) {
  const cap = block.max_tokens ? ` with markup; its text takes ${number(block.text_tokens)} of ${number(block.max_tokens)}` : "";
  return [
    el("div.heading", el("h3", stored(block.label), flagsOf(block)), el(`span.health.${block.health}`, block.health)),
    block.description && el("p", stored(block.description)),
    el(
      "p.muted",
      `${number(block.characters)} of ${counted(block.limit, "character")}, ${counted(block.tokens, "token")}${cap}. `,
      policyOf(block),
      block.due && [" The next entry falls due ", relative(block.due), "."],
    ),
    warningsOf(block).map(({ sign, detail, action }) => el("p.warning-sign", el("b", sign), `: ${detail}. Advice: ${action}.`)),
    entryTable(block),
  ];
}

function blockTab(block, index) {
  const signs = warningsOf(block).length;
  return el(
    "button",
    { type: "button", role: "tab", id: `block-${index}`, "aria-controls": "block" },
    el("span.name", stored(block.label), flagsOf(block), signs > 0 && el("span.tag.alert", counted(signs, "sign"))),
    el("span.figure", percent(block.share)),
    meter(block.share, block.health),
  );
}

function drawBlocks() {
  if (!data.blocks.length) return section("blocks", heading("Blocks"), el("p.empty", "There are no blocks."));
  const panel = el("div.detail", { role: "tabpanel", id: "block" });
  const tabs = data.blocks.map(blockTab);

  function choose(index) {
    tabs.forEach((tab, at) => setProperties(tab, { "aria-selected": at === index, tabindex: at === index ? 0 : -1 }));
    panel.setAttribute("aria-labelledby", tabs[index].id);
    fill(panel, blockDetail(data.blocks[index]));
  }
  tabs.forEach((tab, index) => {
    tab.addEventListener("click", () => choose(index));
    tab.addEventListener("keydown", (event) => {
      const next = { ArrowDown: index + 1, ArrowUp: index - 1, Home: 0, End: tabs.length - 1 }[event.key];
      if (!tabs[next]) return;
      event.preventDefault();
      choose(next);
      tabs[next].focus();
    });
  });
  const list = el("div.tabs", { role: "tablist", "aria-label": "Blocks", "aria-orientation": "vertical" }, tabs);
  section("blocks", heading("Blocks"), el("div.split-view", list, panel));
  const needs = data.blocks.map((block) => warningsOf(block).length + (block.read_only ? 0 : block.share));
  choose(needs.indexOf(Math.max(...needs))); // the one that most needs a look
}
