// Whatever comes from a file or the server is set as text, never as markup.
import { language, sentence, words } from "./words.js";

const $ = (id) => document.getElementById(id);
const number = (count) => count.toLocaleString(language);
// `turn` counts the uploads, so that the answer to an earlier one is dropped.
const state = { loads: [], megabytes: 0, file: null, turn: 0, isLoading: false };

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children.filter((child) => child !== null));
  return made;
}

const explained = (cause, help) => [sentence(cause), help ? element("small", sentence(help)) : null];

function list(id, problems) {
  const item = ({ is_error, message, help }) =>
    Object.assign(element("li", ...explained(message, help)), { className: is_error ? "error" : "" });
  $(id).replaceChildren(...problems.map(item));
}

function fill(id, rows) {
  const row = (cells) => element("tr", ...cells.map((cell) => element("td", ...[cell].flat())));
  $(id).tBodies[0].replaceChildren(...rows.map(row));
  $(id).hidden = rows.length === 0;
}

function show(view) {
  for (const id of ["sign-in", "no-loads", "work"]) $(id).hidden = id !== view;
  $("account").hidden = view === "sign-in";
}

function signedOut() {
  sessionStorage.removeItem("token");
  forgetFile();
  show("sign-in");
  $("sign-in").user.focus();
}

function forgetFile() {
  Object.assign(state, { file: null, turn: state.turn + 1 });
  $("outcome").hidden = true;
}

// Gives null once it has shown why there is no answer.
async function ask(path, options = {}) {
  const headers = { "X-Bokashi-Token": sessionStorage.getItem("token") ?? "", ...options.headers };
  try {
    const response = await fetch(`api/${path}`, { ...options, headers });
    const answer = await response.json();
    if (response.ok) return answer;
    if (response.status === 401) signedOut();
    list("alerts", answer.problems);
  } catch {
    list("alerts", [{ is_error: true, message: words.noAnswer }]);
  }
  return null;
}

function showHistory() {
  const { history } = state.loads.find(({ name }) => name === $("load").value);
  const cells = ({ at, who, files, is_loaded, rows_read, counts }) => [
    new Date(at).toLocaleString(language, { dateStyle: "medium", timeStyle: "short" }),
    who,
    files.join(", "),
    is_loaded ? words.wasLoaded : words.wasRefused,
    [number(rows_read), counts && element("small", words.changes(number(counts.inserted), number(counts.updated)))],
  ];
  fill("history", history.map(cells));
  $("no-history").hidden = history.length > 0;
}

async function refresh() {
  const answer = await ask("loads");
  if (!answer) return;
  const chosen = $("load").value;
  Object.assign(state, { loads: answer.loads, megabytes: answer.upload_megabytes });
  $("user").textContent = answer.user;
  $("limit").textContent = words.limit(number(state.megabytes));
  const option = ({ name, table }) => new Option(`${name} (${table})`, name, false, name === chosen);
  $("load").replaceChildren(...state.loads.map(option));
  show(state.loads.length > 0 ? "work" : "no-loads");
  if (state.loads.length > 0) showHistory();
}

function showOutcome(verdict, look, { report = {}, problems = [] } = {}) {
  const count = (name) => element("div", element("dt", words[name]), element("dd", number(report[name])));
  const known = ["rows_read", "inserted", "updated", "unchanged"].filter((name) => Number.isInteger(report[name]));
  const hasSheets = (report.bad_rows ?? []).some(({ file }) => file !== state.file.name);
  const cells = ({ file, line, column, cause, help }) => [
    [line === null ? "" : String(line), hasSheets ? element("small", file) : null],
    column ?? "",
    explained(cause, help),
  ];
  $("verdict").textContent = verdict;
  $("file-name").textContent = state.file.name;
  $("counts").replaceChildren(...(look === "bad" ? [] : known.map(count)));
  list("problems", problems);
  fill("bad-rows", (report.bad_rows ?? []).map(cells));
  $("commit").hidden = look !== "ready";
  Object.assign($("outcome"), { className: `card ${look}`, hidden: false }).focus();
}

async function send(commit) {
  const turn = ++state.turn;
  list("alerts", []);
  showOutcome(commit ? words.loading : words.checking, "busy");
  const query = new URLSearchParams({ load: $("load").value, file: state.file.name, commit });
  state.isLoading = $("load").disabled = commit;
  const answer = await ask(`upload?${query}`, { method: "POST", body: state.file });
  if (turn !== state.turn && !commit) return;
  state.isLoading = $("load").disabled = false;
  if (turn !== state.turn) return;
  if (!answer) forgetFile();
  else if (answer.report.loaded === null) showOutcome(words.unknown, "bad", answer);
  else if (!answer.ok) showOutcome(words.refused, "bad", answer);
  else showOutcome(commit ? words.loaded : words.ready, commit ? "good" : "ready", answer);
  if (commit && sessionStorage.getItem("token")) await refresh();
}

function take(files) {
  if (files.length === 0 || state.isLoading || $("work").hidden) return;
  forgetFile();
  const tooLarge = files[0].size > state.megabytes * 1e6 && `the file is larger than ${state.megabytes} MB`;
  const message = files.length > 1 ? words.oneFile : tooLarge;
  if (message) return list("alerts", [{ is_error: true, message }]);
  state.file = files[0];
  send(false);
}

$("sign-in").addEventListener("submit", async (event) => {
  event.preventDefault();
  const body = JSON.stringify(Object.fromEntries(new FormData(event.target)));
  event.target.password.value = event.target.passcode.value = "";
  list("alerts", []);
  const answer = await ask("sign-in", { method: "POST", body, headers: { "Content-Type": "application/json" } });
  if (!answer) return;
  sessionStorage.setItem("token", answer.token);
  await refresh();
  $("load").focus();
});
$("sign-out").addEventListener("click", async () => {
  await ask("sign-out", { method: "POST" });
  signedOut();
});
$("load").addEventListener("change", () => {
  forgetFile();
  showHistory();
});
$("file").addEventListener("change", ({ target }) => {
  take([...target.files]);
  // So that the same file can be chosen again once it is mended.
  target.value = "";
});
$("commit").addEventListener("click", () => send(true));
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    if (name === "drop") take([...event.dataTransfer.files]);
  });
}

document.documentElement.lang = language;
document.title = `${words.title} - bokashi`;
for (const node of document.querySelectorAll("[data-word]")) node.textContent = words[node.dataset.word];
ask("sign-in").then((form) => ($("passcode").hidden = !form?.takes_passcode));
if (sessionStorage.getItem("token")) refresh();
else signedOut();
