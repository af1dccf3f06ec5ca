// Patterns, temporary tables and refusals.
const like = (value, pattern) => `regexp_like(${value}, ${literal(pattern)}, 's')`;
const replaced = (value, pattern, by) => `regexp_replace(${value}, ${literal(pattern)}, ${literal(by)})`;

// Only these reach the caller: the server's own message may quote a value.
class Stop {
  constructor(outcome, message, problems = [], count = problems.length) {
    Object.assign(this, { outcome, message, problems, count });
  }
}

function fail(message) {
  throw new Stop("failed", message);
}

function refuse(problems, count) {
  if (problems.length) throw new Stop("refused", "the files have problems", problems.slice(0, plan.cap), count);
}

function doing(what, work) {
  try {
    return work();
  } catch (error) {
    throw error instanceof Stop ? error : new Stop("failed", `cannot ${what}: Snowflake raised error ${error.code}`);
  }
}

const inHome = (name) => `${plan.home}.${quoted(name)}`;
const randomName = (job) => `BOKASHI_${job}_${value("select uuid_string()").replace(/-/g, "").toUpperCase()}`;
const scratch = [];

function temporary(job, columns) {
  const table = inHome(randomName(job));
  execute(`create temporary table ${table} (${columns.join(", ")})`);
  scratch.push(table);
  return table;
}

function shown(kinds, schema, name, column) {
  const found = rows(`show ${kinds} like ${literal(name.replace(/\W/gu, "_"))} in schema ${schema}`, ["name", column]);
  return found.filter((it) => it[0] === name).map((it) => it[1]);
}

// Anyone can hide a table behind a temporary one of their own, and would then see what is written to it.
function requirePermanent({ schema, name }) {
  const kinds = doing(`find ${name}`, () => shown("tables", schema, name, "kind"));
  if (kinds.includes("TEMPORARY") || shown("views", schema, name, "name").length) {
    fail(`a temporary table or a view hides ${name}; drop it`);
  }
  if (!kinds.length) fail(`the table ${name} does not exist, or this load may not use it; run bokashi apply`);
}
