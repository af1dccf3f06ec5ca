// The choice of a load and of a file, and that load's history.
import { ask, own } from "./api.js";
import { $, element, fill } from "./dom.js";
import { check, commit, follow, forget, isLoading } from "./outcome.js";
import { resetReading } from "./preview.js";
import { alerting, alertOf } from "./problems.js";
import { moment, number, say } from "./words.js";

const state = { loads: [], megabytes: 0, file: null };
const chosen = () => state.loads.find(({ name }) => name === $("load").value);

function showHistory() {
  const history = chosen()?.history;
  const cells = ({ at, who, files, is_loaded, rows_read, counts }) => [
    element("span.whole", moment(at)),
    element("span.whole", who),
    element("span.loose", files.join(", ")),
    is_loaded ? element("span.whole.is-good", say("was_loaded")) : element("span.whole.is-bad", say("was_refused")),
    [number(rows_read), counts && element("small.whole", say("changes", counts))],
  ];
  fill($("history"), (history ?? []).map(cells));
  $("past").hidden = !history;
  $("no-history").hidden = history?.length > 0;
}

// The address holds the choice, so that a reload or a bookmark keeps it.
const addressOfLoad = () => (chosen() ? `#load=${encodeURIComponent(chosen().name)}` : "#load");

// Among several loads none is chosen for the operator, since the file could then go elsewhere unnoticed.
export function chooseLoad(name) {
  const before = $("load").value;
  $("load").value = state.loads.length === 1 ? state.loads[0].name : (state.loads.find((it) => it.name === name)?.name ?? "");
  if ($("load").value !== before) changed();
}

function changed() {
  $("to-load").href = addressOfLoad();
  showHistory();
  if (!state.file) return;
  if (chosen()) checkAfresh();
  else forget();
}

function checkAfresh() {
  resetReading();
  $("reading").hidden = true;
  check(chosen(), state.file);
}

// Gives how many loads the user may run.
export async function fetchLoads() {
  const { loads, upload_megabytes: megabytes } = await ask("loads");
  const before = $("load").value;
  Object.assign(state, { loads, megabytes });
  const options = loads.map(({ name, table }) => new Option(say("load_and_table", { name, table }), name));
  const isKept = loads.some(({ name }) => name === before);
  $("load").replaceChildren(Object.assign(new Option(say("choose_load"), ""), { disabled: true }), ...options);
  $("load").value = isKept ? before : "";
  $("limit").textContent = say("limit", { megabytes });
  $("choice").hidden = loads.length === 0;
  $("no-loads").hidden = loads.length > 0;
  showHistory();
  return loads.length;
}

// For a load that began before this page did.
export async function resume(awaited) {
  await follow(awaited);
  await alerting(fetchLoads)();
}

function take(files) {
  if (files.length === 0 || isLoading() || $("choice").offsetParent === null) return;
  const [file, isSameName] = [files[0], files[0].name === state.file?.name];
  const tooLarge = { is_error: true, reason: { name: "file_too_large", megabytes: state.megabytes } };
  const problem = files.length > 1 ? own("several_files") : file.size > state.megabytes * 1e6 && tooLarge;
  state.file = problem ? null : file;
  forget();
  if (problem) return alertOf([problem]);
  alertOf(chosen() ? [] : [own("no_load_chosen")]);
  if (!chosen()) return $("load").focus();
  // A file that was corrected is read as it was before.
  if (isSameName) check(chosen(), file);
  else checkAfresh();
  $("outcome").focus();
}

$("load").addEventListener("change", () => {
  alertOf([]);
  history.replaceState(null, "", addressOfLoad());
  changed();
});
$("file").addEventListener("change", ({ target }) => {
  take([...target.files]);
  // So that the same file can be chosen again once it is corrected.
  target.value = "";
});
$("reading").addEventListener("change", () => check(chosen(), state.file));
$("commit").addEventListener(
  "click",
  alerting(async () => {
    state.file = null;
    await commit();
    await fetchLoads();
  }),
);
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    if (name === "drop") take([...event.dataTransfer.files]);
  });
}
