// Keeps the reader's place, their draft, and the marks on what is new to them.
import { post } from "./forms.js";
import { $, base } from "./session.js";

const fresh = new Set(); // What was unread during this visit keeps its mark until it ends.
const draftName = () => `draft:${base()}`;
const end = () => document.documentElement.scrollHeight - innerHeight;
const startOf = (element) =>
  element.getBoundingClientRect().top + scrollY - parseFloat(getComputedStyle(element).scrollMarginTop);

export const isAtEnd = () => scrollY >= end() - 40;

export function keepMarks(page, arrived) {
  if (arrived) fresh.clear();
  for (const row of page.querySelectorAll(".line, .row[id]")) {
    if (row.classList.contains("new")) fresh.add(row.id);
    if (fresh.has(row.id)) row.classList.add("new");
  }
}

// Resolves to whether the counts have changed.
export async function confirmReading() {
  if (!$("#receipt") || document.hidden) return false;
  return (await post($("#receipt"))().catch(() => null))?.ok;
}

// Goes to the place that the history has kept, to an element by its id, or else to the start.
export function takePlace(place) {
  const target = typeof place === "string" && document.getElementById(place);
  if (typeof place === "number") scrollTo(0, place);
  else if (target) scrollTo(0, startOf(target));
  else if ($("#lines .line")) scrollTo(0, location.search ? end() : startOf($(".line.new") ?? lastLine()));
  else scrollTo(0, 0);
}

// Follows a chat down, but leaves the start of a long reply in view unless the reader has left it.
export function follow() {
  if (!$("#lines .line")) return;
  const start = startOf(lastLine());
  scrollTo(0, scrollY > start + 2 || lastLine().matches(".own") ? end() : start);
}

const lastLine = () => [...document.querySelectorAll("#lines .line")].at(-1);

export function restoreDraft() {
  if (!$("#composer")) return;
  const text = sessionStorage[draftName()] ?? "";
  $("#composer").reset();
  $("#composer textarea").value = sessionStorage[draftName()] = text;
}

document.addEventListener("input", ({ target }) => {
  if (target.matches("#composer textarea")) sessionStorage[draftName()] = target.value;
});

document.addEventListener("reset", ({ target }) => {
  if (target.id !== "composer") return;
  sessionStorage.removeItem(draftName());
  $("#chosen").replaceChildren();
});
