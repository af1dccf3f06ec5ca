// Rows that `bokashi load` read from local files, and sends by a stage of its own, or in batches as bound values.

// No other session can see the table, and the `uploader` can only add rows to it.
function openBatches({ width, uploader }) {
  const name = randomName("SENT");
  const cells = numbered(width, (at) => `c${at} varchar`);
  execute(`create temporary table ${inHome(name)} (line number, ${cells.join(", ")})`);
  if (uploader && !plan.asCaller) execute(`grant insert on table ${inHome(name)} to role ${quoted(uploader)}`);
  return name;
}

// The name comes from the caller. A view of theirs under it would be read with this procedure's rights.
function batches(name) {
  const owners = /^BOKASHI_SENT_[0-9A-F]{32}$/.test(name) ? shown("tables", plan.home, name, "owner") : [];
  if (
    owners.length !== 1 ||
    owners[0] !== value("select current_role()") ||
    shown("views", plan.home, name, "name").length
  ) {
    fail("the rows that were sent are gone, as they are once a session expires; load again");
  }
  return inHome(name);
}

// Each row has its number and its cells.
function addBatch({ batches: name, width, rows: sent }) {
  const cells = numbered(width + 1, (at) => `cast(value[${at - 1}] as ${at === 1 ? "number" : "varchar"})`);
  execute(`insert into ${batches(name)} select ${cells.join(", ")} from table(flatten(parse_json(?)))`, [
    JSON.stringify(sent),
  ]);
}

function sentRows(request, columns) {
  const table = batches(request.batches);
  scratch.push(table);
  if (value(`select count(*) from ${table}`) !== request.count) fail("not every row arrived once; load again");
  const sent = request.columns.map(
    ({ name }) => columns.find((it) => it.name === name) || fail(`the table has no column ${name}`),
  );
  const given = filledColumns([{}], [{ columns: sent, problems: [] }], columns);
  const outputs = given.map((column, at) => `c${sent.indexOf(column) + 1} as c${at + 1}`);
  const files = (request.fileStarts || []).map((start, at) => `when line >= ${Number(start)} then '${at}'`).reverse();
  // Of equal length, so that they sort in the files' order.
  const source = files.length > 1 ? `lpad(case ${files.join(" ")} end, 9, '0')` : "''";
  return {
    given,
    text: `select ${source} as source, line, cast(null as varchar) as shape, ${outputs.join(", ")} from ${table}`,
  };
}
