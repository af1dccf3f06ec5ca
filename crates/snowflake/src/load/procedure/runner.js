// One call. An operator gives no argument, and gets a sentence or an error. `bokashi load` asks in JSON.

function record(attempt) {
  const { files, outcome, rows: read, counts = {} } = attempt;
  const numbers = [read, counts.inserted, counts.updated, counts.unchanged].map((it) =>
    it === undefined ? "null" : it,
  );
  const [names, digests] = ["name", "digest"].map((field) => literal(JSON.stringify(files.map((it) => it[field]))));
  const who = `current_timestamp(), current_user(), ${literal(plan.load)}`;
  execute(
    `insert into ${plan.history.sql} select ${who}, ${names}, ${digests}, ${literal(outcome)}, ${numbers.join(", ")}`,
  );
  return attempt;
}

function fromStage(attempt, columns, surveyed) {
  const staged = readStage(attempt, columns.length);
  if (surveyed && JSON.stringify(surveyed) !== JSON.stringify(attempt.files.map((it) => it.digest))) {
    fail("the files changed while they were read; load again");
  }
  const headers = attempt.files.map(({ name }, at) => findHeader(name, staged.tops[at], columns));
  const given = filledColumns(attempt.files, headers, columns);
  return {
    given,
    text: attempt.files.map((file, at) => stagedRows(staged, file, headers[at], given)).join(" union all "),
  };
}

function inTransaction(work) {
  execute("begin transaction");
  try {
    const result = work();
    execute("commit");
    return result;
  } catch (error) {
    execute("rollback");
    throw error;
  }
}

function load(request, attempt) {
  checkSight();
  const described = describe();
  // Of a table that is newer than this procedure, `bokashi load` knows the classes.
  const columns = withRules(described || newColumns(request), plan.columns || request.columns || []);
  const { given, text } = request.batches ? sentRows(request, columns) : fromStage(attempt, columns, request.surveyed);
  const { typed, count, problems, faults } = doing("check the rows", () =>
    checkRows(text, given, Boolean(request.batches)),
  );
  attempt.rows = count;
  refuse(problems, faults);
  const isMasked = described && doing("look for masked values", () => findMasked(typed, given, attempt));
  const done = (outcome, counts) => {
    const unchanged = Math.max(count - counts.inserted - counts.updated, 0);
    return { ...attempt, outcome, counts: { ...counts, unchanged } };
  };
  if (request.isDry)
    return done("previewed", merger(described ? plan.table.sql : blankTable(columns), typed, given).preview());
  if (!described) {
    const loaded = done(
      "loaded",
      create(columns, (table) => merger(table, typed, given).merge()),
    );
    return { ...loaded, isUnrecorded: !quietly(() => record(loaded)) };
  }
  return inTransaction(() => {
    const loaded = done("loaded", doing("merge the rows", merger(plan.table.sql, typed, given).merge));
    doing("write the history", () => record(loaded));
    // Last of all, so that whoever learns that a guess at a masked value is wrong has loaded it, on record.
    if (isMasked) throw new Stop("refused", MASKED_VALUES);
    return loaded;
  });
}

// The rows are in by now, so nothing here may pass for a failure to load them.
function conclude(request, attempt) {
  if (plan.purge && attempt.outcome === "loaded" && !request.batches) {
    attempt.left = attempt.files.map(({ name }) => name);
    attempt.left = quietly(() => purge(attempt.files)) || attempt.left;
  }
  if (plan.asCaller) return attempt;
  // They would confirm a guess at a masked value, and an owner's procedure cannot tell its caller's tier.
  const { inserted, updated, unchanged } = attempt.counts;
  delete attempt.counts;
  if (!REQUEST) return attempt;
  attempt.countsIn = quietly(() => {
    const name = randomName("COUNTS");
    execute(
      `create temporary table ${inHome(name)} as select ${inserted} as inserted, ${updated} as updated, ${unchanged} as unchanged`,
    );
    showToRaw(inHome(name));
    return name;
  });
  return attempt;
}

function showToRaw(table) {
  return plan.rawRoles.map((role) => execute(`grant select on table ${table} to role ${role}`));
}

function attempted(request, work) {
  const attempt = { files: request.files || [] };
  requirePermanent(plan.history);
  try {
    return doing("load", () => work(attempt));
  } catch (stop) {
    Object.assign(attempt, stop);
    // Where it sent the rows, `bokashi load` gives up by a call of its own.
    return { ...attempt, isUnrecorded: !request.isDry && !request.batches && !quietly(() => record(attempt)) };
  }
}

// For the operators' page. An owner's procedure leaves out the counts, as it does after a load.
function latestAttempts() {
  requirePermanent(plan.history);
  const query =
    `select ${plan.loadedAt}, loaded_by, files, outcome, rows_read, inserted, updated from ${plan.history.sql} ` +
    `where load_name = ${literal(plan.load)} order by loaded_at desc limit 20`;
  return rows(query).map(([at, who, files, outcome, read, inserted, updated]) => ({
    at,
    who: who || "",
    files: JSON.parse(files),
    is_loaded: outcome === "loaded",
    rows_read: read || 0,
    counts: plan.asCaller && inserted !== null ? { inserted, updated } : null,
  }));
}

function answer(request) {
  const unfit = unfitSetting([plan.home, plan.table.sql, ...(plan.columns || request.columns || []).map((it) => it.name)]);
  if (unfit) fail(unfit);
  if (plan.isChecker) return checkForCaller(request);
  switch (request.action) {
    case "form":
      return {
        form: { terms: plan.terms, table: plan.table, columns: describe(), known: plan.columns || [], applied: plan.applied },
      };
    case "survey":
      return attempted(request, (attempt) => ({ survey: survey(attempt), ...attempt }));
    case "open":
      return { batches: openBatches(request) };
    case "history":
      return { history: latestAttempts() };
    case "add":
      return addBatch(request) || {};
    case "give up":
      requirePermanent(plan.history);
      record({
        files: request.files,
        rows: Number(request.rows),
        outcome: request.files.length ? "refused" : "no files",
      });
      return {};
    default:
      return attempted(request, (attempt) => conclude(request, load(request, attempt)));
  }
}

// The caller's session goes on afterwards, and must not be left seeing raw values.
function withSecondaryRole(work) {
  if (!plan.secondaryRole) return work();
  const before = JSON.parse(value("select current_secondary_roles()")).value;
  const restored = before === "ALL" ? "all" : before.split(",").filter(Boolean).map(quoted).join(", ") || "none";
  doing(`use the role ${plan.secondaryRole}, which this user must hold`, () =>
    execute(`use secondary roles ${plan.secondaryRole}`),
  );
  let result;
  try {
    return (result = work());
  } finally {
    if (![restored, "none"].some((roles) => quietly(() => execute(`use secondary roles ${roles}`)))) {
      const outcome = result && result.outcome === "loaded" ? "unknown" : "failed";
      throw new Stop(outcome, `the role ${plan.secondaryRole} cannot be turned off; end this session`);
    }
  }
}

function inWords({ files, rows: read, counts, left = [] }) {
  const changes = counts
    ? ` Inserted: ${counts.inserted}. Updated: ${counts.updated}. Unchanged: ${counts.unchanged}.`
    : "";
  const kept = left.length ? ` Still in the stage, changed meanwhile or not removable: ${left.join(", ")}.` : "";
  return `Loaded ${files.map(({ name }) => name).join(", ")}. Rows read: ${read}.${changes}${kept}`;
}

function asError({ outcome, message, problems, count }) {
  const place = ({ file, line, column }) =>
    [file, line && `line ${line}`, column && `column ${column}`].filter(Boolean).join(", ");
  const more = count > problems.length ? [`and ${count - problems.length} more`] : [];
  const verdict = outcome === "unknown" ? "The rows were loaded, but" : "Nothing was loaded:";
  return [`${verdict} ${message}`, ...problems.map((it) => `${place(it)}: ${it.cause}`), ...more].join("\n");
}

let result;
try {
  result = doing("run the load", () => withSecondaryRole(() => answer(JSON.parse(REQUEST || "{}"))));
} catch (stop) {
  result = stop;
}
scratch.forEach((table) => quietly(() => execute(`drop table if exists ${table}`)));
if (REQUEST) return JSON.stringify(result);
if (result.outcome !== "loaded") throw asError(result);
return inWords(result);
