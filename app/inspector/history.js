// The latest changes as diffs, with filters.

const labelsChanged = [...new Set(data.changes.map((change) => change.label))].sort();
const kindsSeen = [...new Set(data.changes.flatMap((change) => change.actions.map((action) => action.kind)))].sort();
const choices = (title, all, names) => el("select", { "aria-label": title }, [all, ...names].map((name) => el("option", name)));
const blockFilter = choices("Block", "All blocks", labelsChanged);
const kindFilter = choices("Action", "All changes", kindsSeen);
const textFilter = el("input", { type: "search", placeholder: "Find text", "aria-label": "Find text" });
const changeList = el("div");

/** The text, with the words that the other text lacks marked. */
function compared(text, other) {
  const [words, others] = [text, other].map((each) => each.split(/(\s+)/));
  const most = Math.min(words.length, others.length);
  let [head, tail] = [0, 0];
  while (head < most && words[head] === others[head]) head++;
  while (head + tail < most && words.at(-1 - tail) === others.at(-1 - tail)) tail++;
  const part = (from, to) => words.slice(from, to).join("");
  return stored([part(0, head), el("mark", part(head, words.length - tail)), part(words.length - tail)]);
}

function changeItem(change) {
  const edited = change.removed.filter((line) => !line.went);
  const isEdit = edited.length === 1 && change.added.length === 1;
  const removed = (line) =>
    el(
      "div.diff.removed",
      el("del", isEdit && !line.went ? compared(line.text, change.added[0].text) : stored(line.text)),
      el("span.went", line.went ?? "kept in the history"),
    );
  const added = (line) => el("div.diff.added", el("ins", isEdit ? compared(line.text, edited[0].text) : stored(line.text)));
  return el(
    "li",
    el(
      "div.heading",
      el(
        "span",
        el("b", stored(change.label)),
        ` ${change.cause}`,
        change.agent !== data.agent && [" by ", stored(change.agent)],
        change.status && el("span.tag", `now ${change.status}`),
      ),
      el("span.muted", `#${change.revision} · ${dayAndTime(change.at)}`),
    ),
    change.removed.map(removed),
    change.added.map(added),
    change.unlisted > 0 && el("p.muted", `And ${counted(change.unlisted, "more entry", "more entries")}.`),
    change.actions.map((action) => el("p.action", mark(action.kind), stored(action.text))),
  );
}

function filterChanges() {
  const [label, kind] = [labelsChanged[blockFilter.selectedIndex - 1], kindsSeen[kindFilter.selectedIndex - 1]];
  const text = textFilter.value.trim().toLowerCase();
  const found = data.changes.filter(
    (change) =>
      (!label || change.label === label) &&
      (!kind || change.actions.some((action) => action.kind === kind)) &&
      (!text || [...change.removed, ...change.added].some((line) => line.text.toLowerCase().includes(text))),
  );
  fill(changeList, found.length ? paged(el("ol.rows"), found, changeItem, 10) : el("p.empty", "No change matches."));
}

function showHistoryOf(label) {
  blockFilter.selectedIndex = labelsChanged.indexOf(label) + 1;
  [kindFilter.selectedIndex, textFilter.value] = [0, ""];
  filterChanges();
}

function drawHistory() {
  const [listed, all] = [data.changes.length, data.timeline.changes];
  section(
    "history",
    heading("History", el("span.muted", listed < all ? `${number(listed)} of ${number(all)} changes` : counted(all, "change"))),
    listed < all && el("p.muted", "These are the latest, with some for every block. ", el("code", "memshelf history"), " has them all."),
    el("div.filters", { oninput: filterChanges }, blockFilter, kindFilter, textFilter),
    changeList,
  );
  filterChanges();
}
