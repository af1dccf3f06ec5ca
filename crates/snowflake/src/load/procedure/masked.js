// Finds the values and rows that are masks of stored ones.
const IF_MEANT =
  "use a file from the original system, or to really clear or change such a value, list its column under may_look_masked";
const MASKED_VALUES = `the files hold masks of stored values, or what may be, or an empty cell where a mask hides one; ${IF_MEANT}`;

// Text is the same however an export spelt NULL.
function comparable(column, value) {
  const isText = column.type.startsWith("VARCHAR");
  return isText ? replaced(`coalesce(${uncollated(column, value)}, '')`, plan.blank, "") : value;
}

const isSame = (column, one, other) => `${comparable(column, one)} is not distinct from ${comparable(column, other)}`;
const maskOf = (tier, { name }) => (tier[name] && tier[name].sql ? tier[name] : undefined);

function maskedCells(given, columns) {
  const matches = columns.filter((it) => it.isKey).map((it) => `t.${it.sql} = ${it.given}`);
  return columns.flatMap((column) => {
    const masks = plan.tiers.map((tier) => maskOf(tier, column)).filter((it) => it && !it.is_allowed);
    const isOpaque = plan.tiers.map((tier) => tier[column.name]).some((it) => it && it.is_opaque && !it.is_allowed);
    if (!(masks.length || isOpaque) || !matches.length || column.isKey || column.isIdentity) return [];
    const tests = [...new Set(masks.map(({ sql }) => isSame(column, column.given, `(${sql})`)))];
    if (isOpaque) tests.push(`to_varchar(${comparable(column, `t.${column.sql}`)}) <> ''`);
    const words = literal(`it ${isOpaque ? "may be what scrub made" : "is what a mask shows"} of the stored value; ${IF_MEANT}`);
    return [
      `select bokashi_source, bokashi_line, ${literal(column.name)}, ${words} from (${given}) as s ` +
        `join ${plan.table.sql} as t on ${matches.join(" and ")} ` +
        `where not (${isSame(column, column.given, `t.${column.sql}`)}) and (${tests.join(" or ")})`,
    ];
  });
}

// A masked key finds no row, or another person's.
function twins(given, columns, tier) {
  const key = columns.filter((it) => it.isKey || !plan.key.length);
  const masked = key.filter((it) => maskOf(tier, it));
  const isEvident = (it) => it.isKey && it.type.startsWith("VARCHAR") && tier[it.name].is_evident;
  if (masked.every((it) => tier[it.name].is_allowed) || masked.some(isEvident)) return [];
  const all = (some, test) => some.map(test).join(" and ");
  const outputs = columns.map((it) => `${maskOf(tier, it) ? tier[it.name].sql : it.sql} as m${it.at}, ${it.sql} as r${it.at}`);
  const spreads = masked.map((it) => tier[it.name].spread || "1");
  const stored = `select ${outputs.join(", ")}, cast(greatest(1, ${spreads.join(", ")}) as float) as spread from ${plan.table.sql}`;
  const isMasked = (it) => isSame(it, it.given, `m${it.at}`);
  const isUnchanged = all(columns, (it) => `t.${it.sql} is not distinct from ${it.given}`);
  const parts = {
    ROW: "bokashi_source, bokashi_line",
    STRAYS: `select s.* from (${given}) as s where not exists (select 1 from ${plan.table.sql} as t where ${isUnchanged})`,
    PAIRS:
      `select bokashi_source, bokashi_line, spread, iff(${all(columns, isMasked)}, 1, 0) as is_whole from strays as s ` +
      `join (${stored}) as t on ${all(key, isMasked)} where not (${all(masked, (it) => isSame(it, `r${it.at}`, `m${it.at}`))})`,
    STORED: plan.table.sql,
  };
  const found = plan.twins.replace(/ROW|STRAYS|PAIRS|STORED/g, (name) => parts[name]);
  const words = literal(`it is what the masks show of a stored row; ${IF_MEANT}`);
  return [`select bokashi_source, bokashi_line, cast(null as varchar), ${words} from (${found})`];
}

// A query for each one's file, line, column and cause. Nothing if no mask bears on these columns.
function maskedQuery(typed, filled) {
  const columns = filled.map((column, at) => ({ ...column, at: at + 1, given: `s.bokashi_${at + 1}` }));
  // The masks name the table's columns alone, so these names must differ from all of those.
  const cells = columns.map(({ at }) => `v${at} as bokashi_${at}`);
  const given = `select source as bokashi_source, line as bokashi_line, ${cells.join(", ")} from ${typed}`;
  const found = [...maskedCells(given, columns), ...plan.tiers.flatMap((tier) => twins(given, columns, tier))];
  if (!found.length) return undefined;
  const none = "select '' as source, 0 as line, '' as name, '' as cause where false";
  return `select distinct source, line, name, cause from (${[none, ...found].join(" union all ")}) order by 1, 2, 3 limit ${plan.cap}`;
}

const asProblem = ([file, line, column, cause]) => ({ file, line, column, cause, isMasked: true });

// With its caller's rights a procedure may not use the key, so another one, with its owner's, does the looking.
function askChecker(typed, filled) {
  showToRaw(typed);
  const request = { typed: /BOKASHI_TYPED_\w+/.exec(typed)[0], names: filled.map((it) => it.name) };
  const { result } = execute(`call ${plan.checker}(?)`, [JSON.stringify(request)]);
  const { masked, message } = result.next() && JSON.parse(result.getColumnValue(1));
  return masked || fail(message);
}

function checkForCaller({ typed, names }) {
  // A view of the caller's would be read with this procedure's rights.
  if (!/^BOKASHI_TYPED_[0-9A-F]{32}$/.test(typed) || shown("views", plan.home, typed, "name").length) {
    fail("this procedure serves a load; call that");
  }
  checkSight();
  const columns = withRules(describe(), plan.columns);
  const filled = names.map((name) => columns.find((it) => it.name === name) || fail(`the table has no column ${name}`));
  const query = maskedQuery(inHome(typed), filled);
  return { masked: query ? rows(query).map(asProblem) : [] };
}

// Says whether there are any. A caller with tier `raw` is refused at once, and told where they are.
function findMasked(typed, filled, attempt) {
  const query = maskedQuery(typed, filled);
  if (plan.asCaller) return refuse(plan.checker ? askChecker(typed, filled) : query ? rows(query).map(asProblem) : []);
  if (!query) return false;
  // A line or a column would let an operator test a guess in safety, so like the counts they are left for tier `raw`.
  const name = randomName("MASKED");
  execute(`create temporary table ${inHome(name)} as ${query}`);
  if (REQUEST && quietly(() => showToRaw(inHome(name)))) attempt.maskedIn = name;
  else scratch.push(inHome(name));
  return value(`select count(*) from ${inHome(name)}`) > 0;
}
