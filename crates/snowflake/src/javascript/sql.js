// What every procedure starts with.
const quoted = (name) => '"' + name.split('"').join('""') + '"';
const literal = (text) => "'" + text.replace(/[\\']/g, "\\$&") + "'";
const numbered = (count, item) => Array.from({ length: count }, (_, at) => item(at + 1));

function execute(sqlText, binds) {
  const statement = snowflake.createStatement(binds ? { sqlText, binds } : { sqlText });
  return { result: statement.execute(), width: statement.getColumnCount(), statement };
}

function rows(sql, columns) {
  const { result, width } = execute(sql);
  const names = numbered(width, (at) => at);
  const all = [];
  while (result.next()) all.push((columns || names).map((column) => result.getColumnValue(column)));
  return all;
}

const value = (sql) => rows(sql)[0][0];

function quietly(work) {
  try {
    return work();
  } catch (ignored) {
    return undefined;
  }
}

function storedPlan(query, parts) {
  const found = rows(query);
  if (found.length !== parts) throw "this procedure's plan is not whole; drop the procedure, and run bokashi apply";
  return JSON.parse(found.map(([, text]) => text).join(""));
}

// A procedure takes these settings from its caller or its account, and cannot change them. Gives the one in the way.
function unfitSetting(names) {
  // No list that the checks read is longer.
  if (rows("select 1 from table(generator(rowcount => 10001))").length < 10001) {
    return "ROWS_PER_RESULTSET would cut short the lists that this procedure checks; set it to 0 in this session";
  }
  if (names.some((name) => /[a-z]/.test(name)) && execute('select 1 as "a"').statement.getColumnName(1) !== "a") {
    return "QUOTED_IDENTIFIERS_IGNORE_CASE is set, and some names here are in lower case; unset it, or rename them";
  }
}
