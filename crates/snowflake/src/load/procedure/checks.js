// Checks rows that are text, and gives them their types.
const IF_RAW = "use a file from the original system, or list the column under may_look_masked";

function readersOf(columns, conventions) {
  return columns.map(({ name, type, policy, rules }) => {
    if (!rules) fail(`the column ${name} is new since bokashi apply; classify it, and apply again`);
    if (policy && !(rules.policies || []).some((it) => policy.endsWith(it) || policy.endsWith(quoted(it)))) {
      fail(`the column ${name} has got a masking policy since bokashi apply; apply again`);
    }
    const mayRound = Boolean(named(plan.mayRound, (it) => it, name));
    return readerOf(type, conventions, mayRound) || fail(`no file can fill the column ${name}, whose type is ${type}`);
  });
}

// Adds each reader's steps to the query's columns. `names` gives a cell and its steps.
function withSteps(query, readers) {
  const names = (at) => [`c${at + 1}`, ...readers[at].steps.map((_, step) => `c${at + 1}_${step}`)];
  for (let step = 0; readers.some((it) => it.steps[step]); step++) {
    const outputs = readers.flatMap(({ steps }, at) =>
      steps[step] ? [`${steps[step](...names(at))} as ${names(at)[step + 1]}`] : [],
    );
    query = `select *, ${outputs.join(", ")} from (${query})`;
  }
  return { query, names };
}

const uncollated = ({ type }, value) => (type.includes(" COLLATE ") ? `collate(${value}, '')` : value);

// `written` is the cell as a staged file has it.
function causeOf(column, reader, names, written) {
  const [cell, isText] = [names[0], !reader.steps.length];
  const isBlank = isText && !column.isKey ? `${cell} is null` : `coalesce(${plain(cell)}, '') = ''`;
  const causes = [
    [isBlank, column.isKey || column.isRequired ? "the value is missing" : null],
    ...(written ? [[isSpreadsheetsFault(written, column.type), SPREADSHEETS_FAULT]] : []),
    ...(isText ? column.rules.signs.cell : []).map((sign) => [
      like(stripped(cell), sign),
      `it looks masked; ${IF_RAW}`,
    ]),
    ...reader.causes(...names),
  ];
  return choice(
    "",
    causes.map(([test, words]) => [test, words ? literal(words) : "null"]),
    "cast(null as varchar)",
  );
}

// The first number such as 1,234 in each file where a comma sets off others' decimals.
function mixedMarks(read, at) {
  const words = literal("its mark could set off decimals or thousands; give the load a decimal_mark");
  const first = `min(iff(m${at} = 'either', line, null))`;
  const isMixed = `${first} is not null and max(iff(m${at} = 'comma', 1, 0)) = 1`;
  return `select source, ${first}, ${at}, ${words}, null from ${read} where shape is null group by source having ${isMixed}`;
}

function clashes(typed, values, key) {
  const inOrder = (by) => `over (partition by ${by.join(", ")} order by source, line)`;
  const firsts = `select * from ${typed} qualify row_number() ${inOrder(values)} = 1`;
  const words = `'line ' || first_value(line) ${inOrder(key)} || ' of ' || first_value(source) ${inOrder(key)} || ' has the same key and other values'`;
  return `select source, line, 0, ${words}, first_value(line) ${inOrder(key)} from (${firsts}) qualify row_number() ${inOrder(key)} > 1`;
}

// `text` is a query with source, line, shape and a cell for each column. Rows that `areSent` are spelt as SQL spells them.
function checkRows(text, columns, areSent) {
  const readers = readersOf(columns, areSent ? {} : plan);
  const { query, names } = withSteps(text, readers);
  const watchesMark = (at) => !areSent && !plan.decimalMark && readers[at].mark;
  const outputs = columns.map((column, at) => {
    const cause = causeOf(column, readers[at], names(at), areSent ? null : `w${at + 1}`);
    const mark = watchesMark(at) ? `, ${readers[at].mark(...names(at))} as m${at + 1}` : "";
    return `${names(at).pop()} as v${at + 1}, ${cause} as p${at + 1}${mark}`;
  });
  const read = inHome(randomName("READ"));
  execute(`create temporary table ${read} as select source, line, shape, ${outputs.join(", ")} from (${query})`);
  scratch.push(read);

  // With their declared types, since a collation or a precision can make two keys one.
  const values = numbered(columns.length, (at) => `v${at}`);
  const declared = columns.map(({ type, isKey }, at) => `${values[at]} ${isKey ? type : type.split(" COLLATE ")[0]}`);
  const typed = temporary("TYPED", ["source varchar", "line number", ...declared]);
  const casts = columns.map(({ type }, at) =>
    type.startsWith("VARCHAR") ? values[at] : `cast(${values[at]} as ${type})`,
  );
  const isSound = ["shape", ...numbered(columns.length, (at) => `p${at}`)].map((it) => `${it} is null`).join(" and ");
  execute(`insert into ${typed} select source, line, ${casts.join(", ")} from ${read} where ${isSound}`);

  const key = values.filter((_, at) => columns[at].isKey);
  const found = [
    `select source, line, 0 as place, shape as cause, cast(null as number) as earlier from ${read} where shape is not null`,
    ...numbered(
      columns.length,
      (at) => `select source, line, ${at}, p${at}, null from ${read} where shape is null and p${at} is not null`,
    ),
    ...(key.length ? [clashes(typed, values, key)] : []),
    ...columns.flatMap((_, at) => (watchesMark(at) ? [mixedMarks(read, at + 1)] : [])),
  ];
  const all = `select source, line, place, cause, earlier, count(*) over () from (${found.join(" union all ")})`;
  const problems = rows(`${all} order by source, line, place limit ${plan.cap}`);
  const problem = ([file, line, at, cause, earlier]) => ({
    file,
    line,
    column: at ? columns[at - 1].name : null,
    cause,
    earlier,
  });
  return {
    typed,
    count: value(`select count(*) from ${read}`),
    problems: problems.map(problem),
    faults: problems.length && problems[0][5],
  };
}
