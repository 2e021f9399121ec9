// Sets times, directions and links in a page before it is shown, and writes short messages.
import { $ } from "./session.js";

const MOMENT = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
const IN_FULL = { ...MOMENT, year: "numeric", second: "2-digit" };
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/;
const BLOCKS = "p, h1, h2, h3, h4, h5, h6, dd:not(.mono), .clipped, .markdown :is(ul, ol, td, th)";
let toastTimer;

export function prepare(page) {
  const [moment, inFull] = [MOMENT, IN_FULL].map((parts) => formatIn(page.dataset.zone, parts));
  for (const label of page.querySelectorAll("[data-at]")) {
    label.textContent = moment.format(new Date(label.dataset.at));
  }
  for (const time of page.querySelectorAll("time")) {
    time.title = inFull.format(new Date(time.dateTime));
  }
  // A template links as if its agent were the only one.
  for (const link of page.querySelectorAll('a[href^="/"]:not([data-top])')) {
    link.setAttribute("href", page.dataset.base + link.getAttribute("href"));
  }
  if (RIGHT_TO_LEFT.test(page.textContent)) page.querySelectorAll(BLOCKS).forEach(setDirection);
}

// By most of its words. `dir="auto"` goes by the first, which may be a name such as USDC.
function setDirection(block) {
  const words = block.textContent.slice(0, 2000).match(/\S*\p{L}\S*/gu) ?? [];
  const backwards = words.filter((word) => RIGHT_TO_LEFT.test(word)).length;
  if (backwards) block.dir = 2 * backwards >= words.length ? "rtl" : "ltr";
}

function formatIn(timeZone, parts) {
  try {
    return new Intl.DateTimeFormat(undefined, { ...parts, timeZone, timeZoneName: "short" });
  } catch {
    return formatIn("UTC", parts); // The zone is newer than the browser.
  }
}

// Text in backticks is a command.
export function write(element, text) {
  const code = (textContent) => Object.assign(document.createElement("code"), { textContent });
  element.replaceChildren(...text.split("`").map((piece, n) => (n % 2 ? code(piece) : piece)));
}

// It keeps to the half of the window that `source` is not in.
export function toast(text, source, failed = false) {
  clearTimeout(toastTimer);
  write($("#toast"), text);
  $("#toast").classList.toggle("failed", failed);
  $("#toast").classList.toggle("top", source?.getBoundingClientRect().bottom > innerHeight / 2);
  toastTimer = setTimeout(() => $("#toast").replaceChildren(), failed ? 20000 : 5000);
}
