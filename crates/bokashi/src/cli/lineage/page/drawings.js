// Draws a set of columns: each in its table, or only the tables if the columns are too many to read.

const [MOST_COLUMNS, MOST_TABLES] = [120, 150];
const LINE_STYLES = {
  copied: "",
  computed: "dashed",
  fetched: "dashed",
  masked: "dashed",
  counted: "dotted",
  tested: "dotted",
};

function heading({ name, kind }, count) {
  const dot = name.lastIndexOf(".");
  const facts = [dot > 0 && name.slice(0, dot), kind, count && counted(count, "column")];
  return { text: name.slice(dot + 1), caption: facts.filter(Boolean).join(" · "), class: "plain" };
}

// Those between two of the `shown` columns. An incremental model may read its own table, which needs no line.
const linksAmong = (shown) =>
  [...shown].flatMap((to) =>
    to.from.filter((it) => shown.has(it.source) && it.source.table !== to.table).map((it) => ({ ...it, to })),
  );

function drawColumns(shown, chosen) {
  const rowOf = (it) => ({
    text: it.name,
    note: it.label,
    choice: it.choice,
    class: `column ${SHADES[it.status]} ${it === chosen ? "chosen" : ""}`,
  });
  const rows = new Map([...shown].map((it) => [it, rowOf(it)]));
  const boxes = [...groupBy(shown, (it) => it.table)].map(([table, own]) => ({
    node: table.node,
    rows: [heading(table), ...own.map((it) => rows.get(it))],
  }));
  const lines = linksAmong(shown).map(({ source, to, how }) => {
    const style = `${LINE_STYLES[how]} ${[source, to].includes(chosen) ? "lit" : ""}`;
    return { from: rows.get(source), to: rows.get(to), class: style };
  });
  const legend =
    "A solid line is a copy, a dashed one an expression or a mask, and a dotted one a count or a test for NULL.";
  return [drawGraph("Which column is made of which", boxes, lines), html("p", { class: "note" }, legend)];
}

function drawTables(shown) {
  const groups = groupBy(shown, (it) => it.table);
  if (groups.size > MOST_TABLES)
    return hint(`These lie in ${counted(groups.size, "table")}, which are too many to draw. Narrow the search.`);
  const rows = new Map(
    [...groups].map(([it, own]) => [it, { ...heading(it, own.length), choice: { q: `${it.name}.` } }]),
  );
  const pairs = groupBy(linksAmong(shown), (it) => `${it.source.table.node} ${it.to.table.node}`);
  const lines = [...pairs.values()].map(([it]) => ({
    from: rows.get(it.source.table),
    to: rows.get(it.to.table),
    class: "",
  }));
  return [
    drawGraph(
      "Which table is made of which",
      [...rows].map(([{ node }, row]) => ({ node, rows: [row] })),
      lines,
    ),
    hint("The columns are too many to draw, so only their tables are shown. Choose a table to see its columns."),
  ];
}

const drawMany = (shown) => (shown.size <= MOST_COLUMNS ? drawColumns(shown) : drawTables(shown));
