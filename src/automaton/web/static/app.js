// Fetches pages, keeps the one that is shown current, and hands each event to its module.
import { download, drawPicture, problemWith } from "./files.js";
import { guardAgainstSecondClick, noteClick, send } from "./forms.js";
import { morph } from "./morph.js";
import { confirmReading, follow, isAtEnd, keepMarks, restoreDraft, takePlace } from "./reading.js";
import { $, LOST, base, call, takeToken } from "./session.js";
import { prepare, toast, write } from "./text.js";

const [POLL_MS, LIVELY_POLL_MS] = [1500, 150];
const here = () => location.pathname + location.search;
let newestRequest = 0;
let shownAddress, wantedPlace, poll;

async function refresh() {
  clearTimeout(poll);
  const [request, began, address] = [++newestRequest, performance.now(), here()];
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
  const least = isPage && $("[data-lively]") ? LIVELY_POLL_MS : POLL_MS;
  const wait = Math.max(least, 5 * (performance.now() - began));
  poll = setTimeout(refresh, document.hidden ? 10 * Math.max(wait, POLL_MS) : wait);
  if (isPage && (await confirmReading())) refresh();
}

function show(html, address) {
  const page = new DOMParser().parseFromString(html, "text/html").querySelector("#app");
  const [arrived, following] = [address !== shownAddress, isAtEnd()];
  prepare(page);
  keepMarks(page, arrived);
  morph($("#app"), page);
  document.title = page.dataset.title;
  if (arrived) arrive();
  if (arrived || wantedPlace) takePlace(wantedPlace);
  else if (following) follow();
  [shownAddress, wantedPlace] = [address, undefined];
  guardAgainstSecondClick();
  drawPicture();
}

function arrive() {
  $("#search")?.reset();
  restoreDraft();
  $("#side [aria-current]")?.scrollIntoView({ inline: "center", block: "nearest" });
  if (shownAddress && !document.activeElement.form) $("main").focus({ preventScroll: true });
}

// `place` is the id of the element to show, if not the page's start.
function go(address, place) {
  if (address !== here()) {
    history.replaceState({ place: scrollY }, "");
    history.pushState(null, "", address);
  }
  wantedPlace = place;
  return refresh();
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  if (!form.dataset.action) {
    return go(`${base()}${form.getAttribute("action")}?${new URLSearchParams(new FormData(form))}`);
  }
  const next = await send(form, event.submitter);
  await (next ? go(next, form.id === "composer" ? "working" : undefined) : refresh());
});

document.addEventListener("click", (event) => {
  const [button, link] = ["button", "a[href]:not([target])"].map((s) => event.target.closest(s));
  // By the second click of a double click, another button may be under the pointer.
  if (button && event.detail > 1) return event.preventDefault();
  if (button?.matches("#yes, #no")) return $("dialog").close(button.id);
  if (button?.id === "skip") return $("main")?.focus();
  if (button?.dataset.download) return download(button);
  if (button) return noteClick(event, button);
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    const list = link.closest("[data-stay]")?.closest("section[id]");
    go(link.pathname + link.search, link.hash.slice(1) || list?.id);
  }
});

document.addEventListener("change", ({ target: picker }) => {
  if (picker.type !== "file") return;
  const problem = problemWith(picker);
  if (problem) {
    toast(problem, picker, true);
    picker.value = "";
  }
  if (!("eager" in picker.form.dataset)) {
    $("#chosen").textContent = [...picker.files].map((file) => file.name).join(", ");
  } else if (picker.files.length) picker.form.requestSubmit();
});

document.addEventListener("keydown", (event) => {
  const enter = event.key === "Enter" && !event.shiftKey && !event.isComposing;
  if (enter && event.target.matches("textarea")) {
    event.preventDefault();
    event.target.form.requestSubmit();
  }
});

function start() {
  wantedPlace = history.state?.place ?? (/^#[\w-]+$/.test(location.hash) && location.hash.slice(1));
  takeToken().finally(refresh);
}

history.scrollRestoration = "manual"; // The browser would do it before the page has come.
addEventListener("popstate", start);
addEventListener("pagehide", () => history.replaceState({ place: scrollY }, ""));
document.addEventListener("visibilitychange", refresh);
start();
