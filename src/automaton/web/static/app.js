// Fetches pages and sends forms with the token, and keeps the page current.
import { morph } from "./morph.js";

const POLL_MS = 1500;
const LOST = "The dashboard does not answer, so this may be out of date. Is `automaton web` running?";
const $ = (selector) => document.querySelector(selector);
const MOMENT = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
const IN_FULL = { ...MOMENT, year: "numeric", second: "2-digit" };
const sending = new WeakSet();
let newestRequest = 0;
let shownAddress, poll, toastTimer;

// Unlike a cookie, storage belongs to one port.
function call(path, options = {}, secret = localStorage.token) {
  return fetch(path, { ...options, headers: { authorization: `Bearer ${secret}` } });
}

async function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1));
  history.replaceState(null, "", location.pathname + location.search);
  if (given.has("token")) localStorage.token = given.get("token");
  if (given.has("ticket")) {
    const reply = await call("/token", { method: "POST" }, given.get("ticket"));
    if (reply.ok) localStorage.token = await reply.text();
  }
}

async function refresh() {
  clearTimeout(poll);
  const [request, began] = [++newestRequest, performance.now()];
  const address = location.pathname + location.search;
  const reply = await call(`/view${address}`).catch(() => null);
  const text = await reply?.text().catch(() => null);
  if (request !== newestRequest) return;
  const isPage = text && reply.headers.get("content-type").startsWith("text/html");
  const locked = reply?.status === 401;
  $("#locked").hidden = !locked;
  $("#app").hidden = locked;
  $("#lost").hidden = Boolean(isPage) || locked;
  if (isPage) show(text, address);
  else write($("#lost"), text || LOST);
  // A slow page is asked for less often.
  const wait = Math.max(POLL_MS, 5 * (performance.now() - began));
  poll = setTimeout(refresh, document.hidden ? 10 * wait : wait);
}

function formatIn(timeZone, parts) {
  try {
    return new Intl.DateTimeFormat(undefined, { ...parts, timeZone, timeZoneName: "short" });
  } catch {
    return formatIn("UTC", parts); // The zone is newer than the browser.
  }
}

function show(html, address) {
  const page = new DOMParser().parseFromString(html, "text/html").querySelector("#app");
  const [moment, inFull] = [MOMENT, IN_FULL].map((parts) => formatIn(page.dataset.zone, parts));
  for (const label of page.querySelectorAll("[data-at]")) {
    label.textContent = moment.format(new Date(label.dataset.at));
  }
  for (const time of page.querySelectorAll("time")) {
    time.title = inFull.format(new Date(time.dateTime));
  }
  const atEnd = innerHeight + scrollY >= document.body.scrollHeight - 40;
  morph($("#app"), page);
  document.title = page.dataset.title;
  const arrived = address !== shownAddress;
  if (arrived) arrive();
  if ($("#composer") && (arrived || atEnd)) scrollTo(0, document.body.scrollHeight);
  shownAddress = address;
}

function arrive() {
  $("#search")?.reset();
  $("#side [aria-current]")?.scrollIntoView({ inline: "center", block: "nearest" });
  if (shownAddress && !document.activeElement.form) $("main").focus({ preventScroll: true });
  scrollTo(0, 0);
}

function go(address) {
  if (address !== location.pathname + location.search) history.pushState(null, "", address);
  return refresh();
}

// Text in backticks is a command.
function write(element, text) {
  const code = (textContent) => Object.assign(document.createElement("code"), { textContent });
  element.replaceChildren(...text.split("`").map((piece, n) => (n % 2 ? code(piece) : piece)));
}

function toast(text, failed) {
  clearTimeout(toastTimer);
  write($("#toast"), text);
  $("#toast").className = failed ? "failed" : "";
  toastTimer = setTimeout(() => $("#toast").replaceChildren(), failed ? 20000 : 5000);
}

// The dialog holds a copy, so the page can go on changing behind it.
function confirmed(question, button) {
  const dialog = $("dialog");
  $("#question").replaceChildren(...question.cloneNode(true).childNodes);
  $("#yes").textContent = button.textContent;
  $("#yes").className = button.classList.contains("danger") ? "primary danger" : "primary";
  dialog.returnValue = "";
  dialog.showModal();
  dialog.scrollTop = 0;
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

async function send(form) {
  // Read before asking: what is sent is what was shown at the click.
  const { action, then } = form.dataset;
  const body = JSON.stringify(Object.fromEntries(new FormData(form)));
  const question = form.querySelector(".question");
  if (question && !(await confirmed(question, form.querySelector("button")))) return;
  const reply = await call(`/do/${action}`, { method: "POST", body }).catch(() => null);
  toast(reply ? await reply.text() : LOST, !reply?.ok);
  if (reply?.ok) form.reset();
  await (reply?.ok && then ? go(then) : refresh());
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  if (!form.dataset.action) {
    go(`${form.getAttribute("action")}?${new URLSearchParams(new FormData(form))}`);
  } else if (!sending.has(form)) {
    sending.add(form);
    await send(form).finally(() => sending.delete(form));
  }
});

document.addEventListener("click", (event) => {
  // By the second click of a double click, another button may be under the pointer.
  if (event.detail > 1 && event.target.closest("button")) return event.preventDefault();
  if (event.target.matches("#yes, #no")) return $("dialog").close(event.target.id);
  if (event.target.matches("#skip")) return $("main")?.focus();
  const link = event.target.closest("a[href]");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    go(link.pathname + link.search);
  }
});

document.addEventListener("keydown", (event) => {
  const enter = event.key === "Enter" && !event.shiftKey && !event.isComposing;
  if (enter && event.target.matches("textarea")) {
    event.preventDefault();
    event.target.form.requestSubmit();
  }
});

const start = () => takeToken().finally(refresh);
addEventListener("popstate", start);
document.addEventListener("visibilitychange", refresh);
start();
