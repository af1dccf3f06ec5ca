// Checks a file, loads it, and shows what came of that.
import { ask, own } from "./api.js";
import { $, element } from "./dom.js";
import { chosenReading, showReading } from "./preview.js";
import { listProblems, problemsOf } from "./problems.js";
import { number, say } from "./words.js";

const COUNTS = ["rows_read", "inserted", "updated", "unchanged"];
const POLL_MILLISECONDS = 1500;

// It counts the checks, so that the answer to an earlier one is dropped.
let turn = 0;
// What the Load button sends: exactly what was shown.
let checked = null;

export const isLoading = () => $("outcome").dataset.state === "loading";
const failure = (problems, loaded = false) => ({ ok: false, report: { loaded }, problems });

function show(state, { table, fileName }, { report = {}, problems = [], row_problems = [] } = {}) {
  const counts = ["ready", "loaded"].includes(state) ? COUNTS.filter((name) => Number.isInteger(report[name])) : [];
  const facts = [
    [say("file"), fileName],
    [say(report.created ? "new_table" : "table"), report.table || table],
    ...counts.map((name) => [say(name), number(report[name])]),
  ];
  $("verdict").textContent = say(`verdict_${state}`);
  $("facts").replaceChildren(...facts.filter(([, it]) => it).map(([name, it]) => element("div", element("dt", name), element("dd", it))));
  listProblems($("problems"), [...row_problems, ...problems]);
  $("commit").hidden = state !== "ready";
  if (state === "ready") $("commit").textContent = say("commit", { count: report.rows_read, table: report.table });
  $("outcome").dataset.state = state;
  $("outcome").hidden = false;
  $("load").disabled = $("file").disabled = isLoading();
}

function showEnd(names, answer) {
  const { loaded } = answer.report;
  show(loaded === null ? "unknown" : loaded ? "loaded" : "refused", names, answer);
}

export function forget() {
  turn++;
  $("outcome").hidden = true;
}

function upload({ load, file, reading }, commit) {
  const query = new URLSearchParams({ load: load.name, file: file.name, commit, ...reading });
  return ask(`upload?${query}`, { method: "POST", body: file });
}

export async function check(load, file) {
  const [ownTurn, order] = [++turn, { load, file, reading: chosenReading() }];
  const names = { table: load.table, fileName: file.name };
  show("checking", names);
  const answer = await upload(order, false).catch((error) => failure(problemsOf(error)));
  if (ownTurn !== turn) return;
  checked = order;
  show(answer.ok ? "ready" : "refused", names, answer);
  showReading(file.name, answer.previews ?? []);
}

export async function commit() {
  const { load, file } = checked;
  const awaited = { load: load.name, table: load.table, fileName: file.name };
  $("reading").hidden = true;
  show("loading", awaited);
  $("outcome").focus();
  try {
    awaited.after = Math.max(0, ...(await ask("session")).attempts.map((it) => it.id));
    sessionStorage.setItem("awaited", JSON.stringify(awaited));
    showEnd(awaited, await upload(checked, true));
  } catch (error) {
    // A proxy may give up waiting while the load goes on, and a fault of the server may follow the commit.
    const isInDoubt = error.isUnanswered || problemsOf(error).some(({ code }) => code === "internal");
    if (isInDoubt && "after" in awaited) return follow(awaited);
    showEnd(awaited, failure(problemsOf(error)));
  }
  sessionStorage.removeItem("awaited");
}

// The load whose end this tab has not seen, or else one that the user has under way elsewhere.
export function awaitedAmong(attempts) {
  const running = attempts.find((it) => !it.is_over);
  const elsewhere = running && { load: running.load, fileName: running.file, after: running.id - 1 };
  return JSON.parse(sessionStorage.getItem("awaited")) ?? elsewhere;
}

export async function follow(awaited) {
  const isIt = ({ id, load, file }) => id > awaited.after && load === awaited.load && file === awaited.fileName;
  const find = () => ask("session").then(({ attempts }) => attempts.find(isIt), () => undefined);
  $("reading").hidden = true;
  show("loading", awaited);
  let attempt;
  while ((attempt = await find()) && !attempt.is_over) await new Promise((wake) => setTimeout(wake, POLL_MILLISECONDS));
  const wasCutOff = attempt && !attempt.has_arrived;
  showEnd(awaited, attempt?.outcome ?? (wasCutOff ? failure([own("cut_off")]) : failure([own("end_unseen")], null)));
  sessionStorage.removeItem("awaited");
}
