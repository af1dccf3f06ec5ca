// Whatever comes from a file or the server is set as text, never as markup.
export const $ = (id) => document.getElementById(id);

// `tag` may end in classes, as in "li.is-error". Children that are null, undefined or false are left out.
export function element(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const made = document.createElement(name);
  made.classList.add(...classes.filter(Boolean));
  made.append(...children.flat().filter((child) => child != null && child !== false));
  return made;
}

// Each cell knows its heading, which a narrow screen shows beside it.
export function fill(table, rows) {
  const cell = (content, at) => {
    const made = element("td", element("div", content));
    made.dataset.heading = table.tHead.rows[0].cells[at].textContent;
    return made;
  };
  table.tBodies[0].replaceChildren(...rows.map((cells) => element("tr", cells.map(cell))));
  table.hidden = rows.length === 0;
}
