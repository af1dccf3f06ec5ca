const field = (id) => document.getElementById(id);
const fold = (text) => text.normalize("NFKC").toLowerCase();
// The cells for the column's name and tag come before the roles'.
const FIRST_ROLE = 2;

function filter() {
  const words = fold(field("search").value).split(/\s+/);
  const chosen = field("role").value === "" ? null : FIRST_ROLE + Number(field("role").value);
  const isShown = (index) => chosen === null || index < FIRST_ROLE || index === chosen;
  let shown = 0;
  let all = 0;
  for (const body of field("matrix").tBodies) {
    const rows = [...body.rows].slice(1);
    for (const row of rows) {
      const cells = [...row.cells];
      const text = fold(`${body.dataset.table}.${cells[0].textContent} ${cells[1].textContent}`);
      const isSeenRaw = cells.some((cell, index) => isShown(index) && ["raw", "unknown"].includes(cell.className));
      row.hidden =
        !words.every((word) => text.includes(word)) ||
        (field("personal").checked && !row.classList.contains("personal")) ||
        (field("raw").checked && !isSeenRaw) ||
        (chosen !== null && cells[chosen].className === "none");
      shown += row.hidden ? 0 : 1;
    }
    all += rows.length;
    body.hidden = rows.every((row) => row.hidden);
  }
  for (const row of field("matrix").rows) {
    [...row.cells].forEach((cell, index) => (cell.hidden = !isShown(index)));
  }
  field("count").value = `${shown} of ${all} columns`;
}

field("filters").addEventListener("input", filter);
field("filters").addEventListener("submit", (event) => event.preventDefault());
filter();
