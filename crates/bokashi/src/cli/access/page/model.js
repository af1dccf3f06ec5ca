// Who reads which column, unpacked from `data`. A subject is a login or a role, and a way is what it gets and why.

const subjects = data.subjects;
for (const it of subjects) {
  it.links = it.links.map(([role, how]) => ({ from: it, to: subjects[role], how }));
  Object.assign(it, { choice: { [it.kind]: it.name }, text: fold(it.name), label: "" });
}
const [logins, roles] = ["login", "role"].map((kind) => subjects.filter((it) => it.kind === kind && it.isListed));

// From what shows most to what shows least. What a request adds comes after the same without one.
const SHADES = ["raw", "unknown", "masked", "null", "copy", "clear"];
for (const way of data.ways) {
  [way.giver, way.reader] = [subjects[way.giver], subjects[way.reader]];
  way.rank = 2 * SHADES.indexOf(way.shade) + way.onRequest;
}

// The columns that have the same readers, in the same ways, share an audience.
const audiences = data.audiences.map((pairs) => ({ pairs, columns: [] }));

function eachReader({ pairs }, visit) {
  for (let at = 0; at < pairs.length; at += 2) visit(subjects[pairs[at]], data.ways[pairs[at + 1]]);
}

function readersOf(audience) {
  const readers = [];
  eachReader(audience, (subject, way) => readers.push({ subject, way }));
  return readers.sort((one, other) => one.way.rank - other.way.rank);
}

for (const audience of audiences) {
  audience.shades = new Set();
  eachReader(audience, (_, way) => audience.shades.add(way.shade));
}

const columns = data.tables.flatMap(([table, view, own]) =>
  own.map(([name, tag, position]) => {
    const [audience, fullName] = [audiences[position], `${table}.${name}`];
    const label = tag ?? (audience.shades.has("unknown") ? "unknown" : "");
    const isPersonal = label ? label !== "clear" : audience.shades.has("raw") || audience.shades.has("null");
    const column = { table, view, name, fullName, tag, label, isPersonal, audience, choice: { table, column: name } };
    column.text = fold(`${fullName} ${label} ${view ? `${view}.${name}` : ""}`);
    audience.columns.push(column);
    return column;
  }),
);

// Each way of the subject, with the columns that it reads so.
function waysOf(subject) {
  const found = [];
  for (const audience of audiences) eachReader(audience, (it, way) => it === subject && found.push({ way, audience }));
  const groups = [...groupBy(found, (it) => it.way)].sort(([one], [other]) => one.rank - other.rank);
  return groups.map(([way, own]) => ({ way, columns: own.flatMap((it) => it.audience.columns) }));
}

// For each role that the subject has, and then each that it may ask for, the links of a shortest path to it.
function pathsOf(subject) {
  if (subject.paths) return subject.paths;
  const paths = (subject.paths = new Map([[subject, []]]));
  for (const mayAsk of [false, true]) {
    for (const [holder, path] of paths) {
      for (const it of holder.links) {
        if (!paths.has(it.to) && (mayAsk || it.how !== "asks")) paths.set(it.to, [...path, it]);
      }
    }
  }
  return paths;
}

const pathTo = (subject, role) => pathsOf(subject).get(role) ?? [];
