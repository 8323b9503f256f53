// The context window as one bar: the blocks alone, or a conversation's next request.

const HUES = 8;
const SOURCES = {
  system: "system prompt",
  tools: "tool schemas",
  history: "earlier messages",
  updates: "block updates",
  knowledge: "recalled passages",
  current: "current turn",
};

function blockParts() {
  const largest = new Set([...data.blocks].sort((a, b) => b.tokens - a.tokens).slice(0, HUES));
  const parts = data.blocks.filter((block) => largest.has(block)).map((block) => [block.label, block.tokens]);
  const others = data.blocks.length - parts.length;
  const rest = data.tokens - sum(parts.map(([, tokens]) => tokens));
  return [...parts, [others ? `${counted(others, "other block")} and markup` : "markup", rest, "rest"]];
}

function windowBar(parts, reserved, reservedFor, line, lineTitle, remark) {
  const shown = parts
    .map(([name, tokens, hue], index) => ({ name, tokens, hue: hue ?? `hue${index % HUES}` }))
    .filter((part) => part.tokens > 0);
  const used = sum(shown.map((part) => part.tokens));
  shown.push({ name: "free", tokens: Math.max(data.window - used - reserved, 0), hue: "free" });
  if (reserved) shown.push({ name: reservedFor, tokens: reserved, hue: "reserved" });
  const summary = `${number(used)} of ${number(data.window)} tokens (${percent(used / data.window)})`;
  const segment = ({ name, tokens, hue }) =>
    el(`span.${hue}`, { title: `${name}: ${counted(tokens, "token")}`, style: { width: css(tokens / data.window) } });
  return [
    el("p.muted", summary, remark),
    el(
      "div.window",
      el("div.segments", { role: "img", "aria-label": summary }, shown.map(segment)),
      el(`div.line${line < 0.35 ? ".early" : ""}`, { style: { left: css(line) } }, el("span", lineTitle)),
    ),
    el("ul.legend", shown.map((part) => el("li", el(`span.swatch.${part.hue}`), stored(part.name), el("b", number(part.tokens))))),
  ];
}

function barOf(conversation) {
  if (!conversation) {
    const line = data.budget / data.window;
    return windowBar(blockParts(), data.reserve, "reserve", line, `Budget: ${percent(line)}`, " are taken by the blocks");
  }
  if (conversation.error) return el("p.warning-sign", conversation.error);
  const parts = Object.entries(conversation.tokens).map(([source, tokens]) => [SOURCES[source] ?? source, tokens]);
  const remark = `, with ${number(conversation.shown)} of ${counted(conversation.messages, "message")}`;
  return windowBar(parts, conversation.reply, "kept for the reply", 0.8, "80%", remark);
}

function drawWindow() {
  const body = el("div", barOf(data.conversations[0]));
  const choice = el(
    "select",
    { "aria-label": "What to show", onchange: () => fill(body, barOf(data.conversations[choice.selectedIndex])) },
    data.conversations.map(({ id }) => el("option", `Conversation ${id}`)),
    el("option", "Blocks alone"),
  );
  section("window", heading("Context window", data.conversations.length > 0 && choice), body);
}
