// Runs the statements that bokashi planned. It decides nothing but whether the plan still holds.
const run = plan.stage + Math.random().toString(16).slice(2, 10) + "_";
const own = (sql) => sql.split(plan.anyRun).join(run);
const MOST_TAG_LOOKUPS = 500;

// The server's own message may quote a raw value, which the caller must not see.
function about(name, work) {
  try {
    return work();
  } catch (error) {
    throw name + ": " + (typeof error === "string" ? error : "Snowflake raised error " + error.code);
  }
}

function outdated(what) {
  return what + " since bokashi apply; classify it, and apply again";
}

let accountTags;

// Snowflake may keep its own list from a procedure with its owner's rights. Then each tag is asked for by name.
function tagsOf({ listTags, sql, columns }) {
  try {
    if (!accountTags) return rows(listTags, ["TAG_DATABASE", "TAG_SCHEMA", "TAG_NAME", "TAG_VALUE", "COLUMN_NAME"]);
  } catch (error) {
    if (Number(error.code) !== 90234) throw error;
    accountTags = quietly(() => rows("show tags in account", ["database_name", "schema_name", "name"]));
  }
  if (!accountTags) throw "Snowflake lets no procedure list tags, so a new one would be missed; run bokashi copy";
  const pairs = accountTags.flatMap((tag) => columns.map(([column]) => [...tag, column]));
  const lookUp = ([database, schema, tag, column]) =>
    `system$get_tag(${literal([database, schema, tag].map(quoted).join("."))}, ${literal(`${sql}.${quoted(column)}`)}, 'column')`;
  const found = [];
  for (let at = 0; at < pairs.length; at += MOST_TAG_LOOKUPS) {
    const some = pairs.slice(at, at + MOST_TAG_LOOKUPS);
    const [values] = rows(`select ${some.map(lookUp).join(", ")}`);
    found.push(...some.map(([database, schema, tag, column], at) => [database, schema, tag, values[at], column]));
  }
  return found.filter((it) => it[3] !== null);
}

function checkSource({ source }) {
  const columns = rows(source.describe, ["name", "type", "policy name"]);
  const known = source.columns.map((column) => JSON.stringify(column));
  for (const [name, type, policy] of columns) {
    if (!known.includes(JSON.stringify([name, type]))) throw outdated("the column " + name + " is new or changed");
    if (policy && source.kept.includes(name)) throw outdated("the column " + name + " has got a masking policy");
  }
  if (columns.length !== known.length) throw outdated("a column has gone");
  for (const [database, schema, tag, value, column] of tagsOf(source)) {
    const isHome = database === plan.own.database && schema === plan.own.schema;
    if (isHome && (tag === plan.own.scopesTag || tag.startsWith(plan.own.guardTag))) continue;
    const builtAs = new Map(source.builtAs).get(column);
    const isKnown =
      isHome && tag === plan.own.classTag
        ? value === "clear" || (!source.kept.includes(column) && (builtAs === undefined || builtAs === value))
        : source.tags.includes(JSON.stringify([column, tag]));
    if (!isKnown) throw outdated("the column " + column + " has got the tag " + tag);
  }
}

function checkSight({ checks }) {
  for (const { sql, refusal } of checks) {
    if (sql.map((statement) => rows(own(statement), [1])).pop()[0][0] !== true) throw refusal;
  }
}

// `apply --revoke-only` takes a role's grant on the source, and leaves this plan as it is.
function isStillGranted({ sql }) {
  const names = rows("show grants on table " + sql, ["grantee_name"]).flatMap(([name]) => [name, quoted(name)]);
  const grantee = (statement) => (/^grant .*? to role (".*")( with grant option)?$/s.exec(statement) || [])[1];
  return (statement) => !grantee(statement) || names.includes(grantee(statement));
}

function tablesIn(schema) {
  return new Map(rows("show tables in schema " + schema, ["name", "comment", "kind"]).filter((it) => it[2] !== "TEMPORARY"));
}

function markOf(comment) {
  const line = (comment || "").split("\n").find((line) => line.startsWith(plan.mark));
  return line ? JSON.parse(line.slice(plan.mark.length)) : {};
}

const unfit = unfitSetting(plan.tables.flatMap(({ target, source }) => [target, source.sql, ...source.columns.map(([name]) => name)]));
if (unfit) throw unfit;
for (const { sql, tables } of plan.sources) {
  for (const name of tablesIn(sql).keys()) {
    if (!tables.includes(name) && !name.startsWith(plan.stage)) throw outdated("the table " + name + " is new");
  }
}
const existing = new Map();
for (const table of plan.tables) {
  about(table.name, () => {
    checkSource(table);
    checkSight(table);
    if (!existing.has(table.schemaSql)) {
      try {
        existing.set(table.schemaSql, tablesIn(table.schemaSql));
      } catch (missing) {
        about("cannot use or create " + table.schemaSql, () => execute("create schema " + table.schemaSql));
        existing.set(table.schemaSql, new Map());
      }
    }
    const there = existing.get(table.schemaSql);
    if (there.has(table.table) && markOf(there.get(table.table)).table !== table.target) {
      throw "the destination has a table of this name that no copy wrote";
    }
  });
}
for (const [schema, tables] of existing) {
  const written = plan.tables.filter((table) => table.schemaSql === schema).map((table) => table.table);
  const isOtherTier = written.some((name) => tables.has(name) && markOf(tables.get(name)).tier !== plan.tier);
  for (const [name, comment] of isOtherTier ? rows("show views in schema " + schema, ["name", "comment"]) : []) {
    if ((comment || "").includes(plan.viewMark)) throw "an earlier copy left the view " + name + ", granted for another tier; drop it";
  }
  for (const [name, comment] of tables) {
    if (!written.includes(name) && !name.startsWith(plan.stage) && plan.widerTiers.includes(markOf(comment).tier)) {
      throw "an earlier copy left " + name + ", which shows more than this tier; drop it";
    }
    // The source no longer has it, and may have it under another name.
    const { masks, from } = written.includes(name) || name.startsWith(plan.stage) ? {} : markOf(comment);
    if (masks && plan.sources.some((source) => source.sql === from)) {
      const columns = rows("describe table " + schema + "." + quoted(name), ["name"]).flat();
      const shown = columns.find((column) => !(column in masks) && plan.tables.some((table) => table.masked.includes(column)));
      if (shown) throw "an earlier copy left " + name + ", which shows the column " + shown + " that this copy masks; drop it";
    }
  }
}

const discard = (table) => execute(own("drop table if exists " + table));
try {
  for (const table of plan.tables) {
    about(table.name, () => {
      table.build.forEach((statement, index) => {
        execute(own(statement));
        // A clone takes whatever columns its source has by then.
        if (index === 0) checkSource(table);
      });
      const checksum = table.checksum ? rows(own(table.checksum), [1])[0][0] : "";
      table.finish.filter(isStillGranted(table.source)).forEach((statement) => execute(own(statement).split(plan.anyChecksum).join(checksum)));
    });
  }
} catch (error) {
  plan.tables.forEach((table) => discard(table.stage));
  throw error;
}
for (const [schema, tables] of existing) {
  for (const name of tables.keys()) if (name.startsWith(plan.stage)) discard(schema + "." + quoted(name));
}
for (const table of plan.tables) {
  about(table.name, () => {
    execute(own(existing.get(table.schemaSql).has(table.table) ? table.swap : table.rename));
    discard(table.stage);
  });
}
const [[from, to], tier] = [plan.route, plan.tier];
const detail = JSON.stringify({ from, to, tier, tables: plan.tables.map((it) => it.name) });
const isRecorded = quietly(() => execute(`${plan.recording} 'copy', ${literal(`copied ${from} to ${to} at tier ${tier}`)}, ${literal(detail)}`));
return `Tables copied: ${plan.tables.length}${isRecorded ? "" : ". The audit trail could not be written."}`;
