// Builds each problem's sentences from its reason or its code. The server's own English is never shown.
import { Refusal } from "./api.js";
import { $, element } from "./dom.js";
import { catalogue, filled, say } from "./words.js";

function sentences({ own, reason, code }) {
  const templates = catalogue.own[own] ?? catalogue.reasons[reason?.name] ?? catalogue.codes[code];
  return (templates ?? catalogue.own.unexpected).map((it) => filled(it, reason ?? {}));
}

// 2, 3, 4, 7 gives "2–4" and "7".
function ranges(lines) {
  const found = [];
  for (const line of lines) {
    const last = found.at(-1);
    if (last && line <= last[1] + 1) last[1] = line;
    else found.push([line, line]);
  }
  return found.map(([first, last]) => (first === last ? `${first}` : say("range", { first: `${first}`, last: `${last}` })));
}

function linesOf(problems) {
  const unit = problems[0].sheet ? "row" : "line";
  const pair = ({ line, reason: { first } }) =>
    say(first.sheet ? "row_pair_across" : `${unit}_pair`, { line: `${line}`, first: `${first.line}`, sheet: first.sheet });
  if (problems[0].reason?.first) return problems.map(pair).join(say("between_places"));
  const lines = [...new Set(problems.map((it) => it.line).filter(Boolean))].sort((one, other) => one - other);
  return lines.length > 0 && say(`${unit}_numbers`, { count: lines.length, numbers: ranges(lines).join(say("between_numbers")) });
}

// One item for each cause in each column, with all of its lines.
export function listProblems(list, problems) {
  const causes = new Map();
  for (const problem of problems.toSorted((one, other) => other.is_error - one.is_error)) {
    const key = JSON.stringify([problem.is_error, problem.sheet, problem.column, sentences(problem)]);
    causes.set(key, [...(causes.get(key) ?? []), problem]);
  }
  const item = (alike) => {
    const [{ is_error, sheet, column }, [cause, wayOut]] = [alike[0], sentences(alike[0])];
    const place = [sheet && say("in_sheet", { sheet }), column && say("in_column", { column }), linesOf(alike)].filter(Boolean);
    const where = place.length > 0 && element("span.where", place.join(say("between_places")));
    return element(is_error ? "li.is-error" : "li", where, element("span", cause), wayOut && element("small", wayOut));
  };
  list.replaceChildren(...[...causes.values()].map(item));
}

export function alertOf(problems) {
  listProblems($("alerts"), problems);
  if (problems.length > 0) $("alerts").scrollIntoView({ block: "nearest" });
}

export function problemsOf(error) {
  if (error instanceof Refusal) return error.problems;
  throw error;
}

// Makes a listener of `work`, which shows a refusal at the top of the page. It gives whether there was none.
export const alerting = (work) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  alertOf([]);
  try {
    await work(event);
    return true;
  } catch (error) {
    alertOf(problemsOf(error));
    return false;
  }
};
