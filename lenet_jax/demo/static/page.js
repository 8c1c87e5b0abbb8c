import { drawingOn } from "./drawing.js";
import { sectionFor } from "./entries.js";

const element = (id) => document.getElementById(id);
const say = (text) => (element("status").textContent = text);
const INVITATION = "Draw above, or drop photos or a PDF anywhere on this page.";

let files = [];
let results = [];
let reading = new AbortController();
let mostBytes = Infinity;

async function ask(address, options) {
  const response = await fetch(address, options);
  if (!response.ok) throw new Error(await response.text());
  return response;
}

function complain(error) {
  if (error.name === "AbortError") return;
  const gone = "The reader has stopped. Start it again with `lenet-jax demo`.";
  say(error instanceof TypeError ? gone : error.message);
}

// The server sends a line for each page as soon as it has read it.
async function* pagesOf(file, signal) {
  if (file.size > mostBytes) {
    yield { name: file.name, grids: [], note: `past the limit of ${mostBytes >> 20} MB` };
    return;
  }
  const query = new URLSearchParams({ name: file.name, as: element("mode").value });
  const response = await ask(`read?${query}`, { method: "POST", body: file, signal });
  const stream = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; !(piece = await stream.read()).done; ) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

const entries = () => results.flatMap((result) => result.grids.flat(2));
const mayDiscard = () =>
  !entries().some((entry) => entry.checked && !entry.taken) || confirm("Discard your corrections?");

async function read(chosen) {
  reading.abort();
  const { signal } = (reading = new AbortController());
  results = [];
  element("results").replaceChildren();
  element("taking").hidden = true;
  files = await chosen;
  try {
    for (const file of files) {
      say(`Reading ${file.name}…`);
      for await (const result of pagesOf(file, signal)) {
        signal.throwIfAborted();
        results.push(result);
        element("results").append(sectionFor(result));
        element("taking").hidden = !entries().length;
      }
    }
    signal.throwIfAborted();
    const doubts = entries().filter((entry) => entry.doubtful).length;
    const advice = `${doubts} doubtful, in yellow: correct each, or confirm it with Enter.`;
    say(!files.length ? INVITATION : doubts ? advice : "Done.");
  } catch (error) {
    complain(error);
  }
}

function sheets() {
  const each = (grid, field) => grid.map((row) => row.map((entry) => entry[field]));
  return results.flatMap(({ name, grids }) =>
    grids.map((grid, i) => ({
      source: grids.length > 1 ? `${name}, table ${i + 1}` : name,
      rows: each(grid, "text"),
      doubtful: each(grid, "doubtful"),
    })),
  );
}

async function download(kind, name, contents) {
  const headers = { "Content-Type": "application/json" };
  const body = JSON.stringify(contents);
  const response = await ask(`download/${kind}`, { method: "POST", headers, body });
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: `${name}.${kind}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const ways = {
  async copy() {
    // As in the CSV, an apostrophe keeps a spreadsheet from taking a cell for a formula.
    const inert = (text) => text.replace(/^(?=\s*([=@]|[-+](?![\d.,]*$)))/, "'");
    const lines = sheets().flatMap(({ rows }) => rows.map((row) => row.map(inert).join("\t")));
    await navigator.clipboard.writeText(lines.join("\n"));
    say("Copied.");
  },
  csv: () => download("csv", "reading", sheets()),
  xlsx: () => download("xlsx", "reading", sheets()),
  async zip() {
    const checked = entries().filter((entry) => entry.checked && entry.text.trim());
    if (!checked.length) throw new Error("First correct some entries, or confirm them with Enter.");
    await download("zip", "to-teach", checked);
    say("Unpack it, and run: lenet-jax teach rows.csv --out DIR");
  },
};
for (const [id, take] of Object.entries(ways)) {
  const markTaken = () => entries().forEach((entry) => (entry.taken = entry.checked));
  element(id).onclick = () => take().then(markTaken, complain);
}

const drawing = drawingOn(element("canvas"), () => (mayDiscard() ? read(drawing.files()) : drawing.undo()));
const replacing = (change) => () => mayDiscard() && (change(), read(drawing.files()));

function open(chosen) {
  if (!chosen.length || !mayDiscard()) return;
  drawing.clear();
  read([...chosen]);
}

element("undo").onclick = replacing(drawing.undo);
element("clear").onclick = replacing(drawing.clear);
element("mode").onchange = () => mayDiscard() && read(files);
element("choose").onclick = () => element("files").click();
element("files").onchange = ({ target }) => {
  open(target.files);
  target.value = ""; // so that the same file can be chosen again
};
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dropping", event.type === "dragover");
  if (event.type === "drop") open(event.dataTransfer.files);
};
document.onpaste = (event) => open(event.clipboardData.files);

say(INVITATION);
ask("about")
  .then((response) => response.json())
  .then((about) => ([element("about").textContent, mostBytes] = [about.reader, about.mostBytes]), complain);
