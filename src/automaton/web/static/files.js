// Saves and draws the agent's files. Neither way lets a browser take one for a page or a script.
import { $, LOST, base, call } from "./session.js";
import { toast } from "./text.js";

const LONGEST_SIDE = 2000;
const drawn = new WeakSet();

async function bytesOf(query) {
  const reply = await call(`/download${base()}/?${query}`).catch(() => null);
  if (!reply?.ok) throw new Error(reply ? await reply.text() : LOST);
  return reply.blob();
}

export async function download(button) {
  const { download: query, name } = button.dataset;
  toast(`Fetching ${name}…`, button);
  try {
    const href = URL.createObjectURL(await bytesOf(query));
    Object.assign(document.createElement("a"), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
    toast("", button);
  } catch (error) {
    toast(error.message, button, true);
  }
}

export async function drawPicture() {
  const canvas = $("canvas[data-picture]");
  if (!canvas || drawn.has(canvas)) return;
  drawn.add(canvas);
  const picture = await bytesOf(canvas.dataset.picture).then(createImageBitmap).catch(() => null);
  if (!canvas.isConnected) return;
  [canvas.hidden, $("#no-picture").hidden] = [!picture, Boolean(picture)];
  if (!picture) return;
  const scale = Math.min(1, LONGEST_SIDE / Math.max(picture.width, picture.height));
  [canvas.width, canvas.height] = [picture.width, picture.height].map((n) => Math.ceil(n * scale));
  canvas.getContext("2d").drawImage(picture, 0, 0, canvas.width, canvas.height);
}

// Says why these cannot be handed in, before any is uploaded.
export function problemWith(picker) {
  const { mostFiles, mostBytes } = picker.dataset;
  const large = [...picker.files].find((file) => file.size > mostBytes);
  if (picker.files.length > mostFiles) return `Hand in at most ${mostFiles} files, or an archive.`;
  const limit = `${mostBytes / 2 ** 20} MB`;
  return large && `${large.name} is over ${limit}. Copy it into the agent's workspace yourself.`;
}
