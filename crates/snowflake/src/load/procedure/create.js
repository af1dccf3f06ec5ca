// A table that `create: true` makes. `bokashi load` classifies its columns, and says what they are.
const MOST_NEW_COLUMNS = 200;
// A spreadsheet holds no more as a number, so a longer one is a code.
const MOST_DIGITS = 15;

// Each of the first file's columns, and the narrowest kind that loses nothing of any file's values.
function survey(attempt) {
  const staged = readStage(attempt, MOST_NEW_COLUMNS);
  const first = staged.tops[0].find((row) => filled(row) > 1) || staged.tops[0].find(filled) || { cells: [] };
  const names = first.cells.filter((cell) => cell && cell.trim()).map((cell) => mapped(cell.trim()));
  const columns = names.filter((name) => name !== null).map((name) => ({ name }));
  const headers = attempt.files.map(({ name }, at) => findHeader(name, staged.tops[at], columns));
  const given = filledColumns(attempt.files, headers, columns);
  const text = attempt.files.map((file, at) => stagedRows(staged, file, headers[at], given)).join(" union all ");
  return given.map(({ name }, at) => ({
    name,
    kind: kindOf(`select * from (select ${stripped(`c${at + 1}`)} as c1 from (${text}) where shape is null) where c1 <> ''`),
  }));
}

function kindOf(cells) {
  const [group, point] = plan.decimalMark === "comma" ? ".," : ",.";
  const integer = `-?[¥€£$]?(0|[1-9][0-9]*|[1-9][0-9]{0,2}([${group}][0-9]{3})+)`;
  const isShort = `length(${replaced("c1", "[^0-9]", "")}) <= ${MOST_DIGITS}`;
  const { query, names } = withSteps(cells, [momentReader("TIMESTAMP_TZ", plan.dateFormat)]);
  const [, date, time, moment] = names(0);
  const kinds = {
    integer: `${isShort} and ${like("c1", integer)}`,
    decimal: `${isShort} and ${like("c1", `${integer}([${point}][0-9]+)?`)}`,
    boolean: "lower(c1) in ('true', 'false')",
    date: `${moment} is not null and ${part(date, 6)} = ''`,
    timestamp: `${moment} is not null and ${part(time, 7)} = ''`,
    zoned: `${moment} is not null`,
  };
  const [fits] = rows(
    `select ${Object.values(kinds)
      .map((test) => `min(iff(${test}, 1, 0))`)
      .join(", ")} from (${query})`,
  );
  return Object.keys(kinds)[fits.indexOf(1)] || "text";
}

function newColumns({ columns }) {
  if (!columns) fail("the table does not exist yet; make the first load with bokashi load");
  const isType = (type) => /^[A-Z_]+(\([0-9,]+\))?$/.test(type);
  return columns.map(({ name, type }) => (isType(type) ? { name, type } : fail(`the column ${name} has no type`)));
}

const definitions = (columns) => columns.map(({ sql, type }) => `${sql} ${type}`);
const blankTable = (columns) => temporary("BLANK", definitions(columns));

// It is filled aside, so that a failure drops no other load's rows, and only once future grants have been taken back.
function create(columns, fill) {
  const aside = `${plan.table.schema}.${quoted(randomName("LOAD"))}`;
  doing("create the table", () => execute(`create table ${aside} (${definitions(columns).join(", ")})`));
  try {
    const self = value("select current_role()");
    const grants = () => rows(`show grants on table ${aside}`, ["privilege", "granted_to", "grantee_name"]);
    const isOwn = ([, kind, name]) => kind === "ROLE" && [self, quoted(self)].includes(name);
    for (const [privilege, kind, name] of grants().filter((it) => it[0] !== "OWNERSHIP")) {
      const grantee = kind === "ROLE" && !name.startsWith('"') ? quoted(name) : name;
      quietly(() => execute(`revoke ${privilege} on table ${aside} from ${kind.replace("_", " ")} ${grantee}`));
    }
    if (!grants().every(isOwn))
      fail("a future grant on the new table cannot be taken back; create the table by hand, and apply");
    const counts = doing("fill the table", () => inTransaction(() => fill(aside)));
    doing("name the table, which another load may have made", () =>
      execute(`alter table ${aside} rename to ${plan.table.sql}`),
    );
    return counts;
  } catch (error) {
    quietly(() => execute(`drop table if exists ${aside}`));
    throw error;
  }
}
