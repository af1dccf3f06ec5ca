// Chooses the answer that the address asks for.

const FILTERS = {
  "": () => true,
  personal: (column) => column.isPersonal,
  raw: (column) => column.audience.shades.has("raw") || column.audience.shades.has("unknown"),
};
// Few names of people come before the columns, which would otherwise be out of sight.
const MOST_SUBJECTS = 6;
const personalFirst = [true, false].flatMap((isPersonal) => columns.filter((it) => it.isPersonal === isPersonal));

function named({ table, column, login, role }) {
  if (column) return columns.find((it) => it.table === table && it.name === column);
  return login ? logins.find((it) => it.name === login) : roles.find((it) => it.name === role);
}

function view({ q, show, ...choice }) {
  const groups = [
    ["People and other logins", matching(logins, q), MOST_SUBJECTS],
    ["Roles", matching(roles, q), MOST_SUBJECTS],
    ["Columns", matching(personalFirst.filter(FILTERS[show]), q)],
  ];
  const [query, firsts] = [fold(q).trim(), groups.flatMap(([, items]) => items.slice(0, 1))];
  const best = firsts.find((it) => fold(it.name) === query) ?? firsts[0];
  const chosen = named(choice) ?? (query ? best : undefined);
  if (chosen) return { groups, chosen, answer: chosen.kind ? subjectAnswer(chosen) : columnAnswer(chosen) };
  const nothing = [html("h2", {}, "Nothing matches"), paragraph(`No login, role or listed column matches “${q}”.`)];
  return { groups, answer: query ? nothing : overview() };
}

explore(view, everyColumn);
