// Files in the stage. With its owner's rights a procedure can neither LIST nor REMOVE, so COPY does both.
const TITLE_ROWS = 20;
// Room for empty columns, which spreadsheets leave at the right.
const SPARE_COLUMNS = 32;

function copy(table, outputs, options) {
  const { location, format } = plan.stage;
  const from = `(select ${outputs.join(", ")} from ${literal(location)})`;
  return execute(
    `copy into ${table} from ${from} ${options.files} file_format = (${format}) ${options.rest} force = true`,
  );
}

// A file's faults are counted and not raised, which would put a value in the query history.
const everyFile = () => ({ files: `pattern = ${literal(plan.stage.pattern)}`, rest: "on_error = continue" });
const isWanted = (name) => new RegExp(plan.stage.names).test(name);

function unreadable({ result: report, width }) {
  const problems = [];
  // Where no file matched, it has a single column.
  while (width > 1 && report.next()) {
    const [file, status, line] = ["file", "status", "first_error_line"].map((it) => report.getColumnValue(it));
    const cause = "it is not CSV in the load's encoding";
    if (status !== "LOADED") problems.push({ file: file.slice(file.indexOf("/") + 1), line, cause });
  }
  return problems;
}

// Gives a table with each record as text, and notes the files. An empty cell is '', and one that a record lacks is NULL.
function readStage(attempt, columns) {
  if (!plan.stage) fail("this load takes local files; run bokashi load");
  const width = columns + plan.headers.length + SPARE_COLUMNS;
  const cells = numbered(width, (at) => `c${at}`);
  const table = temporary("CELLS", [
    "source varchar",
    "digest varchar",
    "line number",
    ...cells.map((it) => `${it} varchar`),
  ]);
  const outputs = ["metadata$filename", "metadata$file_content_key", "metadata$file_row_number"];
  const report = doing("read the stage", () =>
    copy(table, [...outputs, ...numbered(width, (at) => "$" + at)], everyFile()),
  );
  const faults = unreadable(report);
  const found = rows(`select source, digest, count(c${width}) from ${table} group by source, digest order by source`);
  const files = found.filter(([name]) => isWanted(name));
  attempt.files = files.map(([name, digest]) => ({ name, digest }));
  refuse(faults);
  if (!files.length) throw new Stop("no files", `no file with rows matches ${plan.stage.written}; upload one`);
  refuse(files.filter((it) => it[2]).map(([file]) => ({ file, cause: `a row has ${width} cells or more` })));
  const tops = rows(`select source, line, ${cells.join(", ")} from ${table} where line <= ${TITLE_ROWS} order by line`);
  const top = (file) => tops.filter(([name]) => name === file).map(([, line, ...cells]) => ({ line, cells }));
  return { table, cells, tops: attempt.files.map(({ name }) => top(name)) };
}

// The rows under a file's header, with their cells in the order of `columns`: `w1` as written, and `c1` as meant.
function stagedRows({ table, cells }, file, header, columns) {
  const isHeaded = header.cells.map((cell) => Boolean(cell && cell.trim()));
  const [headed, others] = [true, false].map((wanted) => cells.filter((_, at) => isHeaded[at] === wanted));
  // A space that follows every separator of the header is no part of any cell.
  const isSpaced = header.cells.every((cell, at) => !isHeaded[at] || cell.startsWith(" ") === Boolean(at));
  const outputs = columns.map((column, at) => {
    const place = header.columns.indexOf(column);
    const written = isSpaced && place > 0 ? replaced(cells[place], "^ ", "") : cells[place];
    return `${written} as w${at + 1}, ${cleaned(written, column.isKey)} as c${at + 1}`;
  });
  const joined = (some) => ["''", ...some.map((cell) => `coalesce(${cell}, '')`)].join(" || ");

  // Exports that were joined repeat their header, perhaps after a byte-order mark, which turns quotes into text.
  const name = (cell) => stripped(`coalesce(${cell}, '')`, '\ufeff"');
  const listed = (some) => ["chr(31)", ...some.flatMap((cell) => [name(cell), "chr(31)"])].join(" || ");
  const inFile = `source = ${literal(file.name)}`;
  // It is joined in and not written out, since the first row of a new table's file may be data.
  const first = `select ${listed(headed)} as heading from ${table} where ${inFile} and line = ${header.line}`;
  const isRepeat = `${listed(headed)} = heading and ${stripped(joined(others))} = ''`;

  const row = `lower(${headed.map((cell) => stripped(`coalesce(${cell}, '')`)).join(" || chr(31) || ")})`;
  const isTotal = plan.loadsTotals ? "false" : like(row, plan.totals.labelled);
  const isIndented = `${stripped(`coalesce(${headed[0]}, '')`)} = ''`;
  const isLast = `line = max(line) over () and count(*) over () > 2 and sum(iff(${isIndented}, 1, 0)) over () = 1`;
  const isUnlabelled = plan.loadsTotals || plan.key.length ? "false" : `${isLast} and ${like(row, plan.totals.unlabelled)}`;

  const shape = [
    [isTotal, "'it looks like a total or a note; delete it, or give the load totals: skip, or totals: load if it is data'"],
    [isUnlabelled, "'the last row looks like a total; delete it, or give the load totals: load if it is data'"],
    [`${headed[headed.length - 1]} is null`, "'it has fewer cells than the header'"],
    [`${stripped(joined(others))} <> ''`, "'it has a cell that is under no header'"],
    [headed.map((cell) => `contains(heading, ${listed([cell])})`).join(" and "), "'it is a header in another order'"],
  ];
  const isFiller = plan.loadsTotals === false ? `(${isRepeat}) or ${isTotal}` : isRepeat;
  const wanted = `${inFile} and line > ${header.line} and ${stripped(joined(cells))} <> '' and not (${isFiller})`;
  const from = `${table} cross join (${first}) as h`;
  return `select source, line, ${choice("", shape, "null")} as shape, ${outputs.join(", ")} from ${from} where ${wanted}`;
}

// Gives the names of the files that are still there.
function purge(files) {
  const sink = temporary("PURGE", ["source varchar not null"]);
  for (const { name, digest } of files) {
    // A file that was replaced meanwhile gives NULL, which aborts the statement before it removes anything.
    const output = `iff(metadata$file_content_key = ${literal(digest)}, '', null)`;
    try {
      copy(sink, [output], { files: `files = (${literal(name)})`, rest: "on_error = abort_statement purge = true" });
    } catch (changed) {
      // It is named below.
    }
  }
  copy(sink, ["metadata$filename"], everyFile());
  const left = rows(`select distinct source from ${sink}`).flat();
  return files.map(({ name }) => name).filter((name) => left.includes(name));
}
