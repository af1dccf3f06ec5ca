// Says what a subject sees, why, and in which rows.

const subjectLink = (it) => (it.isListed ? link(it.choice, it.name) : html("span", { class: "name" }, it.name));
const subjectCell = (it) => [subjectLink(it), it.kind === "role" && html("span", { class: "note" }, " role")];
const STEPS = { holds: " → ", group: " → a group on the server → ", asks: " → asks for " };

const seesCell = (way) =>
  pill(way.onRequest ? "request" : way.shade, way.onRequest ? `on request: ${way.sees}` : way.sees);
const pathText = (subject, role) => [subject.name, pathTo(subject, role).map((it) => [STEPS[it.how], it.to.name])];

// The tier is why a personal column looks as it does. It has no say over any other.
const hasTierReason = (way) => !way.bypass && ["raw", "masked", "null"].includes(way.shade);

function tierReason({ giver, tier, tag }) {
  if (!giver) return tier ? `Tier ${tier} holds here.` : "None of its roles has a tier here.";
  const what = tag ? ` sees the tag ${tag} at tier ${tier}` : ` has tier ${tier}`;
  return [html("b", {}, subjectLink(giver)), what, giver.lifts && ", on all that its holder reads", "."];
}

// The links that give the subject its tier, and those that let it read the table.
function linksOf(subject, way) {
  const ends = way.bypass ? [] : [hasTierReason(way) && way.giver, way.reader];
  return ends.filter(Boolean).flatMap((role) => pathTo(subject, role));
}

function requestTerms(links) {
  const lent = new Set(links.filter((it) => it.how === "asks").map((it) => it.to));
  return [...lent].map((role) => html("div", {}, "May ask for ", subjectLink(role), " ", withCode(role.terms), "."));
}

function whyCell(subject, way) {
  if (way.bypass) return [html("b", {}, "Outside the policy"), `, through ${way.bypass}.`];
  const [giver, detail] = [hasTierReason(way) && way.giver, (...text) => html("small", {}, text)];
  const others = way.privileges.filter((it) => it !== "SELECT").join(", ");
  // What is lent may add only rows, and then it is on neither path.
  const links = linksOf(subject, way);
  const asked = way.onRequest && !links.some((it) => it.how === "asks") ? [...pathsOf(subject).values()].flat() : links;
  return [
    hasTierReason(way) && html("div", {}, tierReason(way)),
    requestTerms(asked),
    giver && giver !== subject && detail("Path: ", pathText(subject, giver)),
    way.reader === subject && !giver && detail("The role reads the table itself."),
    way.reader &&
      way.reader !== subject &&
      way.reader !== giver &&
      detail("Reads the table: ", pathText(subject, way.reader)),
    others && detail(`It also has ${others}.`),
    way.shade === "unknown" && detail("The values may be personal, and may be shown as they are."),
  ];
}

function rowsText(subject, way) {
  if (way.rows)
    return way.rows.length > 0 ? ["only where ", html("code", { class: "name" }, way.rows.join(" or "))] : "none";
  // Without a database, nobody knows which tables a filter's pattern matches.
  const mayBeFiltered =
    !data.hasPlace && [...pathsOf(subject).keys()].some((it) => Object.keys(it.rows ?? {}).length > 0);
  return mayBeFiltered ? "see “Row filters”" : "all";
}

const rowsCell = (subject, way) => labelled("Rows", rowsText(subject, way));
