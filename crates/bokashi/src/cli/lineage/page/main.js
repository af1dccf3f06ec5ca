// The answers: one column's lineage, or that of all the columns that match.

const FILTERS = {
  "": () => true,
  personal: (it) => it.tags.length > 0,
  unclassified: (it) => it.status === "unclassified",
  unresolved: (it) => it.unresolved !== null,
};
const NONE = {
  "": "The project has no columns.",
  personal: "No column has a tag, so none is known to be personal.",
  unclassified: "No column needs a rule.",
  unresolved: "Every column's lineage was followed to its sources.",
};
const MEANINGS = {
  clear: () => "This column is not personal.",
  tagged: (tag) => `This column has the tag ${tag}, and gets that tag's masks.`,
  masked: (tag) => `A model has already masked this column, which comes from the tag ${tag}.`,
  derived: (tag) => `This column is computed from the tag ${tag}, so every tier but raw reads it as NULL.`,
  unclassified: () => "This column, or a source of it, has no rule yet.",
  unknown: () => "Nobody knows what this column holds, so every tier but raw reads it as NULL.",
};

const found = ({ q = "", show = "" }) => matching(listed.filter(FILTERS[show] ?? FILTERS[""]), q);
const columnLink = (it) => link(it.choice, it.fullName);
const classPill = (it) => pill(SHADES[it.status], it.label);
const allPersonal = () => hint(link({ q: "", show: "personal" }, "Show all personal data"));

function columnAnswer(column) {
  const [above, below] = [reach([column], parentsOf), reach([column], (it) => it.readers)];
  const ownSources = parentsOf(column).filter((it) => it.table === column.table);
  return [
    html("h2", {}, breakable(column.fullName), " ", html("small", {}, classPill(column))),
    paragraph(
      html("b", {}, MEANINGS[column.status](column.tag)),
      ` It is made of ${counted(above.size - 1, "column")}, and goes into ${counted(below.size - 1, "other")}.`,
    ),
    column.unresolved &&
      html("p", { class: "box unknown" }, "Its lineage is unresolved: ", withCode(column.unresolved), "."),
    drawColumns(new Set([...above, ...below]), column),
    ownSources.length > 0 && paragraph("Of its own table, it reads ", joined(ownSources.map(columnLink), ", "), "."),
    column.path.length > 0 && paragraph("Its class comes from ", joined(column.path.map(columnLink), " ← "), "."),
    allPersonal(),
  ];
}

function overview(matches, { q, show }) {
  const isWhole = !q.trim() && !show;
  const subjects = isWhole && matches.some(isOfNote) ? matches.filter(isOfNote) : matches;
  if (subjects.length === 0) {
    return [html("h2", {}, "Nothing to draw"), paragraph(q.trim() ? `No listed column matches “${q}”.` : NONE[show])];
  }
  const title =
    subjects === matches
      ? counted(subjects.length, "column")
      : `${counted(subjects.length, "column is", "columns are")} not clear`;
  return [
    html("h2", {}, title),
    hint("Choose a column to see what it is made of, and what is made of it."),
    drawMany(reach(subjects, (it) => parentsOf(it).filter(isOfNote))),
  ];
}

function view({ q, show, ...choice }) {
  const matches = found({ q, show });
  const named = columns.find((it) => it.table.name === choice.table && it.name === choice.column);
  const exact = matches.find((it) => fold(it.fullName) === fold(q).trim());
  const chosen = named ?? exact ?? (matches.length === 1 ? matches[0] : undefined);
  return {
    groups: [["Columns", matches]],
    chosen,
    answer: chosen ? columnAnswer(chosen) : overview(matches, { q, show }),
  };
}

function everyMatch(search) {
  const cells = (it) => [
    it.fullName,
    classPill(it),
    [it.path.map((step) => step.fullName).join(" ← "), it.unresolved && ` (${it.unresolved})`],
  ];
  return [html("h2", {}, "Each listed column"), table({ Column: 38, Class: 17, From: 45 }, found(search), cells)];
}

explore(view, everyMatch);
