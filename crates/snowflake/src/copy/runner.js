// Runs the statements that bokashi planned. It decides nothing but whether the plan still holds.
const run = plan.stage + Math.random().toString(16).slice(2, 10) + "_";
const quoted = (name) => '"' + name.split('"').join('""') + '"';
const execute = (sql) => snowflake.execute({ sqlText: sql.split(plan.anyRun).join(run) });

function rows(sql, columns) {
  const result = execute(sql);
  const all = [];
  while (result.next()) all.push(columns.map((column) => result.getColumnValue(column)));
  return all;
}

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

function checkSource({ source }) {
  const columns = rows(source.describe, ["name", "type", "policy name"]);
  const known = source.columns.map((column) => JSON.stringify(column));
  for (const [name, type, policy] of columns) {
    if (!known.includes(JSON.stringify([name, type]))) throw outdated("the column " + name + " is new or changed");
    if (policy && source.kept.includes(name)) throw outdated("the column " + name + " has got a masking policy");
  }
  if (columns.length !== known.length) throw outdated("a column has gone");
  const fields = ["TAG_DATABASE", "TAG_SCHEMA", "TAG_NAME", "TAG_VALUE", "COLUMN_NAME"];
  for (const [database, schema, tag, value, column] of rows(source.listTags, fields)) {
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
    if (sql.map((statement) => rows(statement, [1])).pop()[0][0] !== true) throw refusal;
  }
}

function tablesIn(schema) {
  return new Map(rows("show tables in schema " + schema, ["name", "comment", "kind"]).filter((it) => it[2] !== "TEMPORARY"));
}

function markOf(comment) {
  const line = (comment || "").split("\n").find((line) => line.startsWith(plan.mark));
  return line ? JSON.parse(line.slice(plan.mark.length)) : {};
}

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
  for (const [name, comment] of tables) {
    if (!written.includes(name) && !name.startsWith(plan.stage) && plan.widerTiers.includes(markOf(comment).tier)) {
      throw "an earlier copy left " + name + ", which shows more than this tier; drop it";
    }
  }
}

const discard = (table) => execute("drop table if exists " + table);
try {
  for (const table of plan.tables) {
    about(table.name, () => {
      table.build.forEach((statement, index) => {
        execute(statement);
        // A clone takes whatever columns its source has by then.
        if (index === 0) checkSource(table);
      });
      const checksum = table.checksum ? rows(table.checksum, [1])[0][0] : "";
      table.finish.forEach((statement) => execute(statement.split(plan.anyChecksum).join(checksum)));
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
    execute(existing.get(table.schemaSql).has(table.table) ? table.swap : table.rename);
    discard(table.stage);
  });
}
return "Tables copied: " + plan.tables.length;
