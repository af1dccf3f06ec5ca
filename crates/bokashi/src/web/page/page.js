// Signs the user in, and shows the view that the address names.
import { ask, isSignedIn, leave, partingProblems, post } from "./api.js";
import { $ } from "./dom.js";
import { offerRoles, showRequests } from "./elevations.js";
import { chooseLoad, fetchLoads, resume } from "./loads.js";
import { awaitedAmong } from "./outcome.js";
import { alerting, alertOf } from "./problems.js";
import { showTrail } from "./trail.js";
import { language, otherLanguage, say } from "./words.js";

const VIEWS = { load: chooseLoad, elevation: showRequests, audit: showTrail };
const isOffered = (view) => !$(`to-${view}`).hidden;

// `#load=NAME`, `#elevation` or `#audit`. Any other address shows the first view that the user has.
async function showView() {
  const [[wanted, name] = []] = new URLSearchParams(location.hash.slice(1));
  const offered = Object.keys(VIEWS).filter(isOffered);
  const view = offered.includes(wanted) ? wanted : (offered[0] ?? "load");
  for (const each of Object.keys(VIEWS)) {
    $(`${each}-view`).hidden = each !== view;
    $(`to-${each}`).toggleAttribute("aria-current", each === view);
  }
  $(`to-${view}`).setAttribute("aria-current", "page");
  $("views").hidden = offered.length < 2;
  document.title = `${say(`${view}_title`)} - bokashi`;
  $(`${view}-view`).querySelector("h1").focus({ preventScroll: true });
  await VIEWS[view](name);
}

async function enter() {
  $("sign-in").hidden = $("retry").hidden = true;
  $("sign-out").hidden = false;
  const isOpen = await alerting(async () => {
    const session = await ask("session");
    $("user").textContent = session.user;
    offerRoles(session);
    // This comes before the database is asked, which on Snowflake waits for the load.
    const awaited = awaitedAmong(session.attempts);
    if (awaited) {
      $("load-view").hidden = false;
      resume(awaited);
    }
    const [loads, { may_read }] = await Promise.all([fetchLoads(), ask("audit/access")]);
    $("to-load").hidden = loads === 0;
    $("to-elevation").hidden = session.roles_on_request.length === 0;
    $("to-audit").hidden = !may_read;
  })();
  $("retry").hidden = isOpen;
  if (!isOpen) return $("retry").focus();
  onhashchange = alerting(showView);
  await alerting(showView)();
}

async function signIn({ target: form }) {
  const credentials = Object.fromEntries(new FormData(form));
  form.password.value = form.passcode.value = "";
  form.password.focus();
  sessionStorage.setItem("token", (await post("sign-in", credentials)).token);
  await enter();
}

async function askForSignIn() {
  $("sign-in").hidden = false;
  $("sign-in").user.focus();
  await alerting(async () => {
    alertOf(partingProblems());
    $("passcode").hidden = !(await ask("sign-in")).takes_passcode;
  })();
}

document.documentElement.lang = language;
for (const node of document.querySelectorAll("[data-word]")) node.textContent = say(node.dataset.word);
[$("language").lang, $("language").textContent] = otherLanguage;

$("language").addEventListener("click", () => {
  localStorage.setItem("language", otherLanguage[0]);
  location.reload();
});
$("sign-in").addEventListener("submit", alerting(signIn));
// Even if the server cannot be told, this tab forgets its half of the session.
$("sign-out").addEventListener("click", () => post("sign-out").catch(() => {}).then(() => leave([])));
$("retry").addEventListener("click", () => location.reload());

if (isSignedIn()) enter();
else askForSignIn();
