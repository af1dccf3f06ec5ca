// Requests to the server, and the session that they belong to.
export class Refusal extends Error {
  // If it `isUnanswered`, the server may have done the work all the same.
  constructor(problems, isUnanswered = false) {
    super();
    Object.assign(this, { problems, isUnanswered });
  }
}

// For a problem that the page finds itself.
export const own = (name) => ({ is_error: true, own: name });

export const isSignedIn = () => sessionStorage.getItem("token") !== null;

export async function ask(path, options = {}) {
  const headers = { "X-Bokashi-Token": sessionStorage.getItem("token") ?? "", ...options.headers };
  const response = await fetch(`api/${path}`, { ...options, headers }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (answer && response.ok) return answer;
  if (answer?.problems) {
    if (response.status === 401 && isSignedIn()) await leave(answer.problems);
    throw new Refusal(answer.problems);
  }
  // These come from a proxy, or from the check of the address.
  const known = { 403: "wrong_address", 413: "too_large_on_the_way" }[response?.status];
  throw new Refusal([own(known ?? "no_answer")], !known);
}

export const post = (path, body = {}) =>
  ask(path, { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } });

// The page starts afresh, so that the next user finds nothing of this one's. The promise never settles.
export function leave(problems) {
  sessionStorage.clear();
  sessionStorage.setItem("parting", JSON.stringify(problems));
  location.reload();
  return new Promise(() => {});
}

// Why the last session ended. It is told once.
export function partingProblems() {
  const problems = JSON.parse(sessionStorage.getItem("parting") ?? "[]");
  sessionStorage.removeItem("parting");
  return problems;
}
