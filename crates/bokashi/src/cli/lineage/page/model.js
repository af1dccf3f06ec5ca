// The columns, and which of them is made of which, unpacked from `data`.

const SHADES = {
  clear: "clear",
  tagged: "masked",
  masked: "masked",
  derived: "null",
  unclassified: "raw",
  unknown: "unknown",
};
const tables = data.tables.map(([name, kind], node) => ({ name, kind, node }));
const columns = data.columns.map(([node, name, status, tag, label, unresolved, from, path]) => {
  const table = tables[node];
  const names = { name, fullName: `${table.name}.${name}`, choice: { table: table.name, column: name } };
  return { ...names, table, status, tag, label, unresolved, from, path, readers: [], tags: [] };
});
const listed = columns.slice(0, data.listed);

for (const it of columns) {
  it.from = it.from.map(([position, how]) => ({ source: columns[position], how }));
  it.path = it.path.map((position) => columns[position]);
  for (const { source } of it.from) source.readers.push(it);
}

const parentsOf = (column) => column.from.map((it) => it.source);
const isOfNote = (column) => column.status !== "clear";

function reach(starts, next) {
  const found = new Set(starts);
  for (const it of found) for (const other of next(it)) found.add(other);
  return found;
}

// A tag is also found in all that is made of it, unless that is clear.
for (const [tag, own] of groupBy(
  columns.filter((it) => it.tag && isOfNote(it)),
  (it) => it.tag,
)) {
  for (const it of reach(own, (column) => column.readers.filter(isOfNote))) it.tags.push(tag);
}
for (const it of columns) it.text = fold([it.fullName, it.label, ...it.tags].join(" "));
