// A file's first rows as the server read them, and the choices of how to read it.
import { $, element } from "./dom.js";
import { say, spelledDate } from "./words.js";

const choices = { encoding: $("encoding"), date_order: $("date-order") };

// Those that differ from the load's own settings.
export const chosenReading = () =>
  Object.fromEntries(Object.entries(choices).map(([name, { value }]) => [name, value]).filter(([, value]) => value));

export function resetReading() {
  for (const select of Object.values(choices)) select.value = "";
  $("previews").replaceChildren();
}

function heading({ header, fills, is_left_out }) {
  if (is_left_out) return element("th.is-left-out", header, element("small", say("left_out")));
  return element("th", header, fills === null ? element("small.is-bad", say("no_such_column")) : element("small", `→ ${fills}`));
}

function sheetTable({ sheet, encoding, columns, rows }) {
  const cell = ({ text, value }, at) => {
    const read = value && (columns[at].has_dates ? spelledDate(value) : value);
    return element(columns[at].is_left_out ? "td.is-left-out" : "td", text, read && read !== text && element("small", `→ ${read}`));
  };
  const row = ({ line, cells }) => element("tr", element("th", `${line}`), cells.map(cell));
  const head = element("thead", element("tr", element("th", say(sheet ? "row" : "line")), columns.map(heading)));
  const title = sheet ? say("first_rows_of_sheet", { sheet }) : say(encoding ? "first_rows_as" : "first_rows", { encoding });
  const scroller = element("div.first-rows", element("table", head, element("tbody", rows.map(row))));
  // So that the arrow keys can scroll it.
  Object.assign(scroller, { tabIndex: 0, role: "group", ariaLabel: title });
  return [element("p.note", title), scroller];
}

// There are no previews if not even the header could be read.
export function showReading(fileName, previews) {
  const hasDates = previews.some(({ columns }) => columns.some((it) => it.has_dates));
  choices.encoding.parentElement.hidden = /\.(xlsx|parquet)$/i.test(fileName);
  choices.date_order.parentElement.hidden = !hasDates && !choices.date_order.value;
  $("previews").replaceChildren(...previews.flatMap(sheetTable));
  $("reading").hidden = previews.length === 0 && choices.encoding.parentElement.hidden;
}
