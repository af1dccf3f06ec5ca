// The audit trail. Each event's sentence is built from its details, since the stored summary is in English.
import { ask } from "./api.js";
import { $, element, fill } from "./dom.js";
import { alerting, listProblems } from "./problems.js";
import { catalogue, exactMoment, moment, say } from "./words.js";

// It counts the searches, so that the answer to an earlier one is dropped.
let turn = 0;

// For each kind: the word for an event, and its parameters beside the event's details.
const SENTENCES = {
  elevation({ ended_by, approved_by, ends_at }) {
    const step = ended_by ? "ended" : approved_by ? "approved" : ends_at ? "started" : "asked";
    return [`event_${step}`, { end: ends_at && moment(ends_at) }];
  },
  load: ({ is_loaded, rows_read }) => [is_loaded ? "event_loaded" : "event_refused", { count: rows_read }],
  apply: ({ changes }) =>
    changes && ["event_applied", { count: changes.length, widening: changes.filter((it) => it.widens).length }],
  remove: () => ["event_removed"],
  copy: () => ["event_copied"],
  key: ({ command }) => [`event_key_${command}`],
  read: () => ["event_read"],
};

// The stored words mark names with backticks.
const stored = (text) => text.split("`").map((part, at) => (at % 2 ? element("code", part) : part));
const inEnglish = (node) => Object.assign(node, { lang: "en" });

function description({ kind, summary, detail }) {
  const [word, parameters] = (Object.hasOwn(SENTENCES, kind) && detail && SENTENCES[kind](detail)) || [];
  if (!catalogue.page[word]) return inEnglish(element("span.loose", stored(summary)));
  const change = ({ description, widens }) => element(widens ? "li.is-waiting" : "li", stored(description ?? ""));
  const changes = Array.isArray(detail.changes) && inEnglish(element("ul.loose", detail.changes.map(change)));
  return [
    element("span.loose", say(word, { ...detail, ...parameters })),
    changes && element("details", element("summary", say("stored_changes")), changes),
  ];
}

export async function showTrail() {
  const [ownTurn, filter] = [++turn, [...new FormData($("filter"))].filter(([, value]) => value)];
  const { events, count, reads_since, problems } = await ask(`audit?${new URLSearchParams(filter)}`);
  if (ownTurn !== turn) return;
  const cells = (event) => [
    element("span.whole", exactMoment(event.at)),
    element("span.whole", event.login),
    element("span.whole", catalogue.page[`kind_${event.kind}`] ?? event.kind),
    description(event),
  ];
  fill($("events"), events.map(cells));
  listProblems($("trail-problems"), problems);
  $("event-count").textContent = say(count > events.length ? "some_events" : "events", { count, shown: events.length });
  $("reads").textContent = reads_since ? say("reads_since", { start: moment(reads_since) }) : say("no_reads");
}

$("filter").addEventListener("submit", alerting(showTrail));
for (const select of $("filter").querySelectorAll("select")) select.addEventListener("change", alerting(showTrail));
