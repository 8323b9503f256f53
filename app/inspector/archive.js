// The archive's size, tags and latest passages.

function passageItem(passage) {
  const origin = [passage.block && `from ${passage.block}`, passage.author && `by ${passage.author}`].filter(Boolean);
  return el(
    "li",
    stored(passage.text),
    el(
      "p.muted",
      relative(passage.at),
      origin.map((fact) => [" · ", stored(fact)]),
      " · ",
      el("code", passage.id),
      passage.tags.map((tag) => el("span.tag", stored(tag))),
    ),
  );
}

function drawArchive() {
  const { passages, forgotten, tags, other_tags: otherTags, latest, error } = data.archive;
  const hidden = forgotten ? `, and ${number(forgotten)} forgotten or expired` : "";
  section(
    "archive",
    heading("Archive", el("span.muted", counted(passages, "passage"), hidden)),
    tags.length > 0 &&
      el(
        "ul.legend",
        { "aria-label": "Tags" },
        tags.map(([tag, count]) => el("li.chip", stored(tag), el("b", number(count)))),
        otherTags > 0 && el("li.muted", `and ${number(otherTags)} more`),
      ),
    error && el("p.warning-sign", error),
    !passages && el("p.empty", "Nothing is in the archive yet."),
    latest.length > 0 && [el("h3.minor", "Latest to arrive"), paged(el("ol.rows"), latest, passageItem, 10)],
  );
}
