// Which of a file's cells go to which of the table's columns.
const folded = (name) => name.normalize("NFKC").trim().toLowerCase();

// The one that is meant: exactly, in any case, or else with other spaces.
function named(items, nameOf, name) {
  const ways = [(it) => it, folded, (it) => folded(it).replace(/[ _-]/g, "")];
  const fitting = ways.map((way) => items.filter((it) => way(nameOf(it)) === way(name)));
  return (fitting.find((some) => some.length === 1) || [])[0];
}

const mapped = (header) => (plan.headers.find(([it]) => folded(it) === folded(header)) || [header, header])[1];
const filled = (row) => row.cells.filter((cell) => cell && cell.trim()).length;

// Null for a header that the load leaves out, and nothing for an unknown one.
function columnFor(header, columns) {
  const name = mapped(header);
  return name === null ? null : named(columns, (it) => it.name, name);
}

// Only titles, which fill one cell, may stand above it. With more, a row of data could be passed over.
function findHeader(file, top, columns) {
  const read = (row) => row.cells.map((cell) => (cell && cell.trim() ? columnFor(cell, columns) : null));
  const isHeader = (row) => read(row).some(Boolean);
  const row = top.find((it) => filled(it) > 1) || top.find(filled);
  if (!row || !isHeader(row)) {
    const cause = "no header names a column of the table; add one, or map it with the load's columns";
    return { problems: [{ file, line: row && row.line, cause }] };
  }
  const found = read(row);
  // A row may be data, which no message repeats, if half of it is unknown, or it has an address or a number.
  const unknown = row.cells.filter((_, at) => found[at] === undefined);
  const mayQuote = unknown.length * 2 < filled(row) && !unknown.some((cell) => /@|[0-9]{3}/.test(folded(cell)));
  const problem = (column, at) => {
    const place = { file, line: row.line, column: mayQuote ? row.cells[at] : String(at + 1) };
    if (column === undefined)
      return [{ ...place, cause: "the table has no such column; map it with the load's columns" }];
    return column && found.indexOf(column) < at
      ? [{ ...place, cause: `an earlier header fills ${column.name} too` }]
      : [];
  };
  return { ...row, columns: found, problems: found.flatMap(problem) };
}

// The columns that the files fill. All must fill the same, or one file would empty what another sets.
function filledColumns(files, headers, columns) {
  refuse(headers.flatMap((header) => header.problems));
  const given = columns.filter((column) => headers.some((header) => header.columns.includes(column)));
  const isNeeded = (column) => given.includes(column) || column.isKey || (column.isRequired && !column.hasDefault);
  const lacking = (header, at) =>
    columns
      .filter((column) => isNeeded(column) && !header.columns.includes(column))
      .map(({ name }) => ({
        file: files[at].name,
        line: header.line,
        column: name,
        cause: "the header lacks this column",
      }));
  refuse(headers.flatMap(lacking));
  return given;
}
