// Sends what a button does, so that one intention never acts twice.
import { $, base, call } from "./session.js";
import { toast } from "./text.js";

const UNANSWERED =
  "No answer came, so it may or may not be done. Press again: it is done only once.";
const GUARD_MS = 1500;
const sending = new WeakSet();
let lastClick;

const fieldsOf = (form) =>
  JSON.stringify(Object.fromEntries([...new FormData(form)].filter(([, v]) => v && !v.stream)));
const meaningOf = (form) => `${base()}/${form.dataset.action} ${fieldsOf(form)}`;

export function post(form, headers) {
  const [path, fields] = [`/do${base()}/${form.dataset.action}`, fieldsOf(form)];
  const files = [...(form.elements.files?.files ?? [])];
  const upload = new FormData();
  upload.append("fields", fields);
  files.forEach((file) => upload.append("files", file));
  return () => call(path, { method: "POST", headers, body: files.length ? upload : fields });
}

// A press keeps its idempotency key until it is answered, through a reload or in another tab too.
// One with no fields, such as Pause, does no harm twice, and must never be taken for a repeat.
function keyFor(form) {
  const [name, fields] = [`unanswered:${base()}/${form.dataset.action}`, fieldsOf(form)];
  const press = fields + [...(form.elements.files?.files ?? [])].map((f) => [f.name, f.lastModified]);
  const last = JSON.parse(localStorage[name] ?? "{}");
  const key = last.press === press ? last.key : crypto.randomUUID();
  return {
    key,
    keep: () => press !== "{}" && (localStorage[name] = JSON.stringify({ press, key })),
    drop: () => localStorage.removeItem(name),
  };
}

// Resolves to the address to open next, if there is one.
export async function send(form, button) {
  if (sending.has(form)) return;
  sending.add(form);
  try {
    // Read before asking: what is sent is what was shown at the click.
    const [then, question] = [form.dataset.then, form.querySelector(".question")];
    const { key, keep, drop } = keyFor(form);
    const request = post(form, { "idempotency-key": key });
    if (question && !(await confirmed(question, button))) return;
    if (form.elements.files?.files.length) toast("Uploading…", button ?? form);
    keep();
    const reply = await request().catch(() => null);
    const text = await reply?.text().catch(() => null);
    const done = typeof text === "string" && reply.ok;
    // A dashboard that was started anew refuses the old token, which says nothing of the first try.
    if (typeof text === "string" && reply.status !== 401) drop();
    toast(text ?? UNANSWERED, button ?? form, !done);
    if (done || "eager" in form.dataset) form.reset();
    const next = done && (reply.headers.get("x-next-page") ?? then);
    return next && base() + next;
  } finally {
    sending.delete(form);
  }
}

// The dialog holds a copy, so the page can go on changing behind it.
function confirmed(question, button) {
  const dialog = $("dialog");
  $("#question").replaceChildren(...question.cloneNode(true).childNodes);
  $("#yes").textContent = button.textContent;
  $("#yes").className = button.classList.contains("danger") ? "primary danger" : "primary";
  $("#no").textContent = button.textContent.startsWith("Cancel") ? "Let it go on" : "Cancel";
  dialog.returnValue = "";
  dialog.showModal();
  dialog.scrollTop = 0;
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

export function noteClick({ clientX: x, clientY: y, detail }, button) {
  const pressed = detail && button.form?.dataset.action && button.form.id !== "composer";
  lastClick = pressed ? { x, y, meaning: meaningOf(button.form) } : null;
}

// A press can bring another button under the pointer, such as the next request's Deny.
export function guardAgainstSecondClick() {
  const button = lastClick && document.elementFromPoint(lastClick.x, lastClick.y)?.closest("button");
  if (!button?.form?.dataset.action || meaningOf(button.form) === lastClick.meaning) return;
  const left = (lastClick.until ??= performance.now() + GUARD_MS) - performance.now();
  if (left <= 0) return;
  button.disabled = true;
  setTimeout(() => (button.disabled = false), left);
}
