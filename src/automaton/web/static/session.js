// Calls the server with the token, and knows whose pages are shown.
export const $ = (selector) => document.querySelector(selector);
export const LOST =
  "The dashboard does not answer, so this may be out of date. Is `automaton web` running?";

// Empty for the agent itself, and `/child/ID` for a descendant.
export const base = () => $("#app").dataset.base ?? "";

// Unlike a cookie, storage belongs to one port.
export function call(path, { headers, ...options } = {}, secret = localStorage.token) {
  return fetch(path, { ...options, headers: { ...headers, authorization: `Bearer ${secret}` } });
}

// Every tab shares the stored token, so only one that the server accepts replaces it.
export async function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1));
  const secret = given.get("token") ?? given.get("ticket");
  if (secret === null) return;
  history.replaceState(history.state, "", location.pathname + location.search);
  const reply = await call("/token", { method: "POST" }, secret);
  if (reply.ok) localStorage.token = await reply.text();
}
