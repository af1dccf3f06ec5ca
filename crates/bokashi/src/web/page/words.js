// The page's words, numbers and times, in the operator's language.
const LANGUAGES = { en: "English", ja: "日本語" };
const MOST_NAMES = 30;

const spoken = (locale) => locale.split("-")[0];
const wishes = [localStorage.getItem("language") ?? "", ...navigator.languages, "en"];
export const language = wishes.map(spoken).find((it) => Object.hasOwn(LANGUAGES, it));
export const otherLanguage = Object.entries(LANGUAGES).find(([code]) => code !== language);
const locale = navigator.languages.find((it) => spoken(it) === language) ?? language;

export const catalogue = await (await fetch(`words/${language}.json`)).json();

export const number = (count) => count.toLocaleString(locale);
export const moment = (at) => new Date(at).toLocaleString(locale, { dateStyle: "medium", timeStyle: "short" });
export const exactMoment = (at) => new Date(at).toLocaleString(locale, { dateStyle: "medium", timeStyle: "long" });

// With the month's name, so that a swapped day and month cannot pass unseen.
export function spelledDate(value) {
  const [, day, time] = /^(\d{4}-\d\d-\d\d)(.*)$/.exec(value) ?? [];
  return day ? new Date(day).toLocaleDateString(locale, { dateStyle: "long", timeZone: "UTC" }) + time : value;
}

export function duration(seconds) {
  const [days, hours] = [Math.floor(seconds / 86400), Math.floor(seconds / 3600) % 24];
  const parts = [
    days && say("days", { count: days }),
    hours && say("hours", { count: hours }),
    Math.floor(seconds / 60) % 60 && say("minutes", { count: Math.floor(seconds / 60) % 60 }),
    seconds % 60 && say("seconds", { count: seconds % 60 }),
  ];
  return parts.filter(Boolean).join(" ");
}

function spelled(name, value) {
  if (name === "seconds") return duration(value);
  if (typeof value === "number") return number(value);
  if (!Array.isArray(value)) return value ?? "";
  const quoted = value.slice(0, MOST_NAMES).map((it) => say("quoted", { text: it }));
  return quoted.join(say("between_names")) + (value.length > MOST_NAMES ? "…" : "");
}

// A template has `{name}` for each parameter. One that depends on `count` has the forms `one` and `other`.
export function filled(template, parameters = {}) {
  const form = typeof template === "string" ? template : template[parameters.count === 1 ? "one" : "other"];
  return form.replace(/\{(\w+)\}/g, (_, name) => spelled(name, parameters[name]));
}

export const say = (word, parameters) => filled(catalogue.page[word], parameters);
