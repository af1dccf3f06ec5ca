// The table: whether it can be loaded, its columns, and the merge.

// Masks compare and write masked values, and hidden rows would be added again.
function checkSight() {
  const passes = (sql) => sql.map((statement) => rows(statement)).pop()[0][0] === true;
  for (const { sql, refusal } of plan.checks) {
    // Another load may commit between the two counts of one check.
    if (!doing("show that raw values are in sight", () => passes(sql) || passes(sql))) fail(refusal);
  }
}

// Nothing if the table is yet to be created.
function describe() {
  if (
    plan.create &&
    !doing("list the tables", () => shown("tables", plan.table.schema, plan.table.name, "kind")).length
  )
    return;
  requirePermanent(plan.table);
  const fields = ["name", "type", "kind", "null?", "default", "policy name"];
  return rows(`describe table ${plan.table.sql}`, fields).map(([name, type, kind, nullable, initial, policy]) => ({
    name,
    type,
    policy,
    isVirtual: kind !== "COLUMN",
    isRequired: nullable === "N",
    hasDefault: initial !== null,
    isIdentity: /^IDENTITY /.test(initial),
  }));
}

// `known` has the signs and the policies of each column that has been classified.
function withRules(described, known) {
  const stored = described.filter((it) => !it.isVirtual);
  const columns = stored.map((it) => ({
    ...it,
    sql: quoted(it.name),
    rules: known.find(({ name }) => name === it.name),
  }));
  for (const name of plan.key) {
    (named(columns, (it) => it.name, name) || fail(`the table has no column ${name}, which is in the key`)).isKey =
      true;
  }
  return columns;
}

// Without a key, the table is to have a row as often as any one file has it, and NULL equals NULL.
function merger(table, typed, columns) {
  // A collation decides which keys are one, but must not hide a change.
  const old = (column) => (column.isKey ? `t.${column.sql}` : uncollated(column, `t.${column.sql}`));
  const pairs = columns.map((column, at) => ({ ...column, old: old(column), given: `s.v${at + 1}` }));
  const others = pairs.filter((it) => plan.key.length && !it.isKey && !it.isIdentity);
  const keys = pairs.filter((it) => it.isKey);
  // Without a key every row of the source is new. A MERGE still locks the table, as an INSERT would not.
  const matches = keys.map(({ old, given }) => `${old} = ${given}`).join(" and ") || "false";
  const differs = others.map(({ old, given }) => `${old} is distinct from ${given}`).join(" or ");
  const list = (some, item) => some.map(item).join(", ");
  const [target, values] = [`${table} as t`, numbered(pairs.length, (at) => `v${at}`).join(", ")];
  const nth = `row_number() over (partition by source, ${values} order by line) as nth`;
  const counted = `select ${list(pairs, (it, at) => `${it.old} as k${at}`)}, count(*) as copies from ${target} group by ${list(pairs, (it) => it.old)}`;
  const isEqual = pairs.map((it, at) => `k${at} is not distinct from ${it.given}`).join(" and ");
  const lacking = `select ${values} from (select distinct ${values}, ${nth} from ${typed}) as s left join (${counted}) as t on ${isEqual} where nth > coalesce(copies, 0)`;
  const source = `(${plan.key.length ? `select distinct ${values} from ${typed}` : lacking}) as s`;
  return {
    preview() {
      const count = (test) => value(`select count(*) from ${source} where ${test}`);

      const changed = () => value(`select count(*) from ${source} join ${target} on ${matches} where ${differs}`);
      return {
        inserted: count(keys.length ? `not exists (select 1 from ${target} where ${matches})` : "true"),
        updated: differs ? changed() : 0,
      };
    },
    merge() {
      const update =
        differs && `when matched and (${differs}) then update set ${list(others, (it) => `${it.sql} = ${it.given}`)} `;
      const insert = `when not matched then insert (${list(pairs, (it) => it.sql)}) values (${list(pairs, (it) => it.given)})`;
      const counts = ["number of rows inserted", ...(differs ? ["number of rows updated"] : [])];
      const [[inserted, updated = 0]] = rows(
        `merge into ${target} using ${source} on ${matches} ${update}${insert}`,
        counts,
      );
      return { inserted, updated };
    },
  };
}
