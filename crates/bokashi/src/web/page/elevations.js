// Asking for a role for a while, and the requests that the user may see. The database decides each step.
import { ask, post } from "./api.js";
import { $, element, fill } from "./dom.js";
import { alerting } from "./problems.js";
import { duration, moment, say } from "./words.js";

const USUAL_SECONDS = [900, 1800, 3600, 2 * 3600, 4 * 3600, 8 * 3600, 86400, 2 * 86400, 7 * 86400];
const TONES = { pending: "is-waiting", active: "is-good" };

const state = { user: "", roles: [], isBusy: false };

function showTerms() {
  const { max_seconds, needs_approval } = state.roles.find(({ name }) => name === $("role").value);
  const choices = [...USUAL_SECONDS.filter((it) => it < max_seconds), max_seconds];
  $("duration").replaceChildren(...choices.map((it) => new Option(duration(it), it)));
  $("terms").textContent = say(needs_approval ? "needs_approval" : "starts_at_once");
}

export function offerRoles({ user, roles_on_request: roles }) {
  Object.assign(state, { user, roles });
  $("role").replaceChildren(...roles.map(({ name }) => new Option(name, name)));
  if (roles.length > 0) showTerms();
}

// A second press while the first is under way would make a second request.
async function act(path, body) {
  if (state.isBusy) return;
  state.isBusy = true;
  $("elevation-news").textContent = "";
  try {
    const [{ state: outcome, login, role, ends_at }] = (await post(path, body)).elevations;
    const news = Object.hasOwn(TONES, outcome) ? outcome : "over";
    if (body) $("reason").value = "";
    await showRequests();
    $("elevation-news").textContent = say(`news_${news}`, { login, role, end: ends_at && moment(ends_at) });
    $("elevation-news").focus();
  } finally {
    state.isBusy = false;
  }
}

function actions({ id, login, state: now }) {
  const button = (tag, word, verb) => {
    const made = element(tag, say(word));
    made.addEventListener("click", alerting(() => act(`elevations/${id}/${verb}`)));
    return made;
  };
  if (now === "active") return element("div.actions", button("button", "end_now", "end"));
  if (now !== "pending") return null;
  if (login === state.user) return element("div.actions", button("button", "withdraw", "end"));
  return element("div.actions", button("button.primary", "approve", "approve"), button("button", "turn_down", "end"));
}

function cells(request) {
  const { login, role, seconds, reason, state: now, asked_at, ends_at, approved_by, ended_by } = request;
  const notes = [
    now === "active" && say("until", { end: moment(ends_at) }),
    approved_by && say("approved_by", { login: approved_by }),
    ended_by && say("ended_by", { login: ended_by }),
  ];
  return [
    [element("span.whole", login), element("small.whole", moment(asked_at))],
    [element("span.whole", role), element("small.whole", duration(seconds))],
    element("span.loose", reason),
    [element(`b.whole.${TONES[now] ?? ""}`, say(`state_${now}`)), ...notes.map((it) => it && element("small.whole", it))],
    actions(request),
  ];
}

// Those that are still open come first, and otherwise the latest.
export async function showRequests() {
  $("elevation-news").textContent = "";
  const { elevations } = await ask("elevations");
  const isOpen = ({ state }) => Object.hasOwn(TONES, state);
  elevations.sort((one, other) => isOpen(other) - isOpen(one) || other.id - one.id);
  fill($("requests"), elevations.map(cells));
  $("no-requests").hidden = elevations.length > 0;
}

const wish = () => ({ role: $("role").value, seconds: Number($("duration").value), reason: $("reason").value });

$("role").addEventListener("change", showTerms);
$("ask").addEventListener("submit", alerting(() => act("elevations", wish())));
$("refresh-requests").addEventListener("click", alerting(showRequests));
