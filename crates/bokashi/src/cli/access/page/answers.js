// The answers: for a column, for a login or a role, for the whole place, and on paper for every column.

const MOST_TABLES = 4;
const lead = (...text) => paragraph(html("b", {}, text));
const isStandingRaw = (way) => way.shade === "raw" && !way.onRequest;

function headcount(people) {
  const counts = [...groupBy(new Set(people), (it) => it.kind)].sort().map(([kind, own]) => counted(own.length, kind));
  return counts.join(" and ");
}

function columnsCell(own) {
  const line = ([table, its]) =>
    html(
      "div",
      {},
      html("span", { class: "note" }, breakable(table), ": "),
      joined(
        its.map((it) => link(it.choice, it.name)),
        ", ",
      ),
    );
  return capped([...groupBy(own, (it) => it.table)], MOST_TABLES, line);
}

const aboveTheMasks = () =>
  data.privileged.length > 0 &&
  paragraph(
    "Some accounts have more power than their roles give: ",
    joined(
      data.privileged.map((it) => [html("code", {}, it.role), " ", withCode(it.reason)]),
      "; ",
    ),
    ".",
  );

function columnVerdict(column, readers) {
  const who = (fits) => headcount(readers.filter(fits).map((it) => it.subject));
  const standing = new Set(readers.filter((it) => isStandingRaw(it.way)).map((it) => it.subject));
  const raw = who((it) => isStandingRaw(it.way));
  const asking = who((it) => it.way.shade === "raw" && !standing.has(it.subject));
  const unknown = who((it) => it.way.shade === "unknown");
  if (readers.length === 0) return "No role or login in this report can read it.";
  if (!column.isPersonal) {
    const what = column.audience.shades.has("copy")
      ? "It belongs to a masked copy."
      : "The policy says that it is not personal.";
    return `${what} ${who((it) => !it.way.onRequest) || "No role or login"} can read it.`;
  }
  return [
    raw ? `${raw} can see it raw.` : !unknown && "No role or login in this report sees it raw.",
    asking && ` ${asking} can see it raw on request.`,
    unknown && ` What ${unknown} can see of it is unknown.`,
  ];
}

function columnAnswer(column) {
  const readers = readersOf(column.audience);
  const raw = readers.filter((it) => it.way.shade === "raw");
  const names = [column.table, column.view].filter(Boolean);
  const findings = data.findings.filter((it) => names.some((name) => `${it.object}.`.startsWith(`${name}.`)));
  const cells = ({ subject, way }) => [
    subjectCell(subject),
    seesCell(way),
    whyCell(subject, way),
    rowsCell(subject, way),
  ];
  const paths = { starts: raw.map((it) => it.subject), links: raw.flatMap((it) => linksOf(it.subject, it.way)) };
  return [
    html(
      "h2",
      {},
      breakable(column.fullName),
      " ",
      column.tag && column.isPersonal && html("small", {}, `tag: ${column.tag}`),
    ),
    lead(columnVerdict(column, readers)),
    findings.map((it) => html("p", { class: "box raw" }, "Exception: ", withCode(it.message), ".")),
    column.isPersonal && aboveTheMasks(),
    table({ Who: 18, Sees: 19, Why: 46, Rows: 17 }, readers, cells),
    column.view && html("p", { class: "note" }, "Its table's masked view is ", html("code", {}, column.view), "."),
    raw.length > 0 && [html("h3", {}, "The paths to its raw values"), roleGraph(paths)],
  ];
}

function subjectVerdict(subject, ways) {
  const count = (fits) => ways.filter((it) => fits(it.way)).reduce((sum, it) => sum + it.columns.length, 0);
  const standing = (shade) => count((way) => way.shade === shade && !way.onRequest);
  const rawAlready = new Set(ways.filter((it) => isStandingRaw(it.way)).flatMap((it) => it.columns));
  const asked = ways
    .filter((it) => it.way.shade === "raw")
    .flatMap((it) => it.columns)
    .filter((it) => !rawAlready.has(it));
  const [raw, hidden, unknown] = [standing("raw"), standing("masked") + standing("null"), standing("unknown")];
  const sees = `${unknown > 0 ? "at least " : ""}${counted(raw, "personal column")} raw, and ${hidden.toLocaleString("en")} masked or as NULL`;
  return [
    count((way) => !way.onRequest) > 0
      ? `${subject.name} sees ${sees}.`
      : `${subject.name} reads no column in this report.`,
    asked.length > 0 && ` On request, it can see ${counted(asked.length, "more column")} raw.`,
    unknown > 0 && ` What it sees of ${counted(unknown, "column")} is unknown.`,
    standing("copy") > 0 && ` It reads ${counted(standing("copy"), "column")} of a masked copy.`,
    subject.lifts && " Its tier holds on all that its holders read through their other roles.",
  ];
}

function subjectAnswer(subject) {
  const ways = waysOf(subject);
  const holders =
    subject.kind === "role" ? [...logins, ...roles].filter((it) => it !== subject && pathsOf(it).has(subject)) : [];
  const byAsking = groupBy(holders, (it) => pathTo(it, subject).some((step) => step.how === "asks"));
  const listed = (title, own) =>
    own &&
    paragraph(
      title,
      capped(own, 20, (it) => [" ", subjectLink(it), " "]),
    );
  const cells = ({ way, columns }) => [
    seesCell(way),
    columnsCell(columns),
    whyCell(subject, way),
    rowsCell(subject, way),
  ];
  const unbound = data.privileged.filter((it) => it.role === subject.name);
  return [
    html(
      "h2",
      {},
      breakable(subject.name),
      " ",
      html("small", {}, subject.tier ? `role, tier: ${subject.tier}` : "login"),
    ),
    lead(subjectVerdict(subject, ways)),
    unbound.map((it) =>
      html("p", { class: "box raw" }, "This account has more power than its roles give: it ", withCode(it.reason), "."),
    ),
    listed("Held by:", byAsking.get(false)),
    listed("May be asked for by:", byAsking.get(true)),
    roleGraph({ starts: [subject], links: allLinksOf(subject), chosen: subject }),
    table({ Sees: 18, Columns: 33, Why: 34, Rows: 15 }, ways, cells),
  ];
}

// For each subject that may see personal data as it is: of how many columns, and because of what.
function exposures() {
  const found = new Map();
  for (const audience of audiences.filter((it) => it.shades.has("raw") || it.shades.has("unknown"))) {
    const best = new Map();
    eachReader(audience, (subject, way) => {
      const kind = way.shade === "raw" ? (way.onRequest ? "asked" : "raw") : way.shade === "unknown" && "unknown";
      if (kind && !(best.get(subject)?.way.rank < way.rank)) best.set(subject, { way, kind });
    });
    for (const [subject, { way, kind }] of best) {
      if (!found.has(subject)) found.set(subject, { subject, raw: 0, asked: 0, unknown: 0, causes: new Set() });
      found.get(subject)[kind] += audience.columns.length;
      if (way.shade === "raw" && (way.bypass || way.giver)) found.get(subject).causes.add(way.bypass ?? way.giver);
    }
  }
  const isRole = (it) => it.subject.kind === "role";
  return [...found.values()].sort(
    (one, other) => isRole(one) - isRole(other) || other.raw - one.raw || other.asked - one.asked,
  );
}

function overview() {
  const all = exposures();
  const [raw, isUnsure] = [
    headcount(all.filter((it) => it.raw > 0).map((it) => it.subject)),
    all.some((it) => it.unknown > 0),
  ];
  const personal = columns.filter((it) => it.isPersonal && it.label !== "unknown").length;
  const cells = ({ subject, raw, asked, unknown, causes }) => [
    subjectCell(subject),
    [
      raw > 0 && [pill("raw", `${counted(raw, "column")} raw`), " "],
      asked > 0 && [pill("request", `${asked.toLocaleString("en")} on request`), " "],
      unknown > 0 && pill("unknown", `${unknown.toLocaleString("en")} unknown`),
    ],
    causes.size > 0 &&
      labelled(
        "Because of",
        joined(
          [...causes].map((it) => (it.kind ? subjectLink(it) : it)),
          ", ",
        ),
      ),
  ];
  return [
    html("h2", {}, "Who sees personal data raw"),
    lead(
      raw
        ? `${isUnsure ? "At least " : ""}${raw} can see personal data raw.`
        : `No role or login in this report ${isUnsure ? "is known to see" : "sees"} personal data raw.`,
    ),
    paragraph(
      `The report covers ${counted(logins.length, "login")}, ${counted(roles.length, "role")} and ${counted(data.tables.length, "table")}. `,
      `Of ${counted(columns.length, "column")}, ${isUnsure ? "at least " : ""}${counted(personal, "is", "are")} personal.`,
    ),
    aboveTheMasks(),
    hint("Search for a column to learn who sees it and why, or for a person to learn what they see."),
    table({ Who: 28, Sees: 40, "Because of": 32 }, all, cells),
    boxMembers.size <= MOST_ROLE_BOXES && [html("h3", {}, "Who holds which role"), roleGraph()],
  ];
}

// Paper lists the columns with the same readers together, and the readers that fare alike on one line.
function everyColumn() {
  const kindOf = ({ subject, way }) =>
    JSON.stringify([
      subject.kind,
      way.sees,
      way.onRequest,
      way.rows,
      way.bypass,
      way.shade === "raw" && [way.giver?.name, way.tag],
    ]);
  const cells = (alike) => {
    const [{ subject, way }] = alike;
    const why = way.bypass ? whyCell(subject, way) : way.shade === "raw" && tierReason(way);
    const rows = way.rows && html("div", {}, "Rows: ", rowsText(subject, way));
    return [
      seesCell(way),
      `${alike.length > 1 ? `${subject.kind}s` : subject.kind}: ${alike.map((it) => it.subject.name).join(", ")}`,
      [why, rows],
    ];
  };
  const section = (audience) => {
    const tables = [...groupBy(audience.columns, (it) => it.table)];
    const readers = [...groupBy(readersOf(audience), kindOf).values()];
    return [
      html("h3", {}, tables.map(([name, own]) => `${name} (${own.map((it) => it.name).join(", ")})`).join(", ")),
      table({ Sees: 20, Who: 50, Why: 30 }, readers, cells) || paragraph("No role or login can read these."),
    ];
  };
  return [html("h2", {}, "Every column, with its readers"), audiences.map(section)];
}
