"use strict";
const byId = (id) => document.getElementById(id);
const job = JSON.parse(byId("job").textContent);
const cards = [...document.querySelectorAll("figure")];
const STORE = `phenocli-label-${job.key}`;
const KEYS = [..."123456789abcdefghijklmnopqrstuvwxyz"];
const COLOURS = ["#f6c667", "#9fd3f5", "#8fd9b6", "#eeb3d3", "#f5ee8a", "#f4a582", "#c4b5f0"];
const UNDO_STEPS = 500;

// A step of `undo` or `redo` lists pairs of a frame's index and the label to put back.
const work = { classes: [...job.classes], labels: cards.map(() => ""), undo: [], redo: [] };
let byPath = {};
let anchor = 0;
let cursor = 0;
let isAtRisk = false;

// Labels are stored by path, so they outlive a page that is written again with other picks.
function load() {
  try {
    const stored = JSON.parse(localStorage.getItem(STORE));
    if (!stored) return;
    byPath = stored.byPath;
    work.classes = [...new Set([...stored.classes, ...job.classes])];
    work.labels = job.paths.map((path) => byPath[path] ?? "");
    [work.undo, work.redo] = stored.picks === job.picks ? [stored.undo, stored.redo] : [[], []];
  } catch {
    byId("no-store").hidden = false;
  }
}

function keep() {
  job.paths.forEach((path, index) => (byPath[path] = work.labels[index] || undefined));
  const { classes, undo, redo } = work;
  try {
    localStorage.setItem(STORE, JSON.stringify({ picks: job.picks, byPath, classes, undo, redo }));
  } catch {
    byId("no-store").hidden = false;
    isAtRisk = true;
  }
}

function selection() {
  const first = Math.min(anchor, cursor);
  return Array.from({ length: Math.abs(anchor - cursor) + 1 }, (_, offset) => first + offset);
}

function colour(name) {
  return name ? COLOURS[work.classes.indexOf(name) % COLOURS.length] : "";
}

function classButton(name, index) {
  const button = document.createElement("button");
  const key = Object.assign(document.createElement("kbd"), { textContent: KEYS[index] ?? "" });
  button.append(key, ` ${name} (${work.labels.filter((label) => label === name).length})`);
  button.style.setProperty("--colour", colour(name));
  button.onclick = () => assign(name);
  return button;
}

function draw() {
  const selected = new Set(selection());
  cards.forEach((card, index) => {
    card.classList.toggle("selected", selected.has(index));
    card.style.setProperty("--colour", colour(work.labels[index]));
    card.querySelector("b").textContent = work.labels[index];
  });
  byId("classes").replaceChildren(...work.classes.map(classButton));
  byId("progress").textContent = `${work.labels.filter(Boolean).length} of ${cards.length} labelled`;
  byId("undo").disabled = !work.undo.length;
  byId("redo").disabled = !work.redo.length;
  const [picture, caption] = byId("large").children;
  picture.src = cards[cursor].querySelector("img").src;
  caption.textContent = `${cards[cursor].title}: ${work.labels[cursor] || "no label"}`;
}

function select(index, extend) {
  cursor = Math.max(0, Math.min(cards.length - 1, index));
  if (!extend) anchor = cursor;
  draw();
  cards[cursor].scrollIntoView({ block: "nearest" });
}

// Applies a step, and returns the step that reverses it.
function apply(step) {
  const reverse = step.map(([index]) => [index, work.labels[index]]);
  for (const [index, label] of step) work.labels[index] = label;
  return reverse;
}

function assign(name) {
  const chosen = selection();
  const step = chosen.filter((index) => work.labels[index] !== name).map((index) => [index, name]);
  if (step.length) {
    work.undo = [...work.undo, apply(step)].slice(-UNDO_STEPS);
    work.redo = [];
    keep();
  }
  if (name) select(chosen.at(-1) + 1);
  else draw();
}

function travel(from, to) {
  const step = work[from].pop();
  if (!step) return;
  work[to].push(apply(step));
  keep();
  anchor = step[0][0];
  select(step.at(-1)[0], true);
}

function addClass(text) {
  const name = text.trim();
  if (name && !work.classes.some((known) => known.toLowerCase() === name.toLowerCase())) {
    work.classes.push(name);
    keep();
    draw();
  }
}

// The same rules as tables/cells.py: no cell may open as a formula.
function cell(text) {
  const isNumber = /^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$/.test(text);
  const safe = /^'*[=+\-@\t\r]/.test(text) && !isNumber ? `'${text}` : text;
  return /[",;\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

function save() {
  keep();
  const known = new Map(job.earlier);
  const given = Object.entries(byPath).filter(([path, label]) => label && !known.has(path));
  const rows = [["path", "label"], ...job.earlier, ...given];
  const text = rows.map((row) => `${row.map(cell).join(",")}\n`).join("");
  // A file name's bytes that are not UTF-8 arrive as lone surrogates, and leave as they were.
  const parts = text
    .split(/([\udc80-\udcff])/u)
    .map((part, index) => (index % 2 ? Uint8Array.of(part.charCodeAt(0) & 255) : part));
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(parts, { type: "text/csv" }));
  link.download = `${job.name}.csv`;
  link.click();
  isAtRisk = false;
}

// Returns the frame above or below the cursor. A camera's last row may be short.
function neighbour(direction) {
  const from = cards[cursor];
  const beyond = cards.filter((card) => direction * (card.offsetTop - from.offsetTop) > 0);
  const distance = (card) =>
    1e4 * Math.abs(card.offsetTop - from.offsetTop) + Math.abs(card.offsetLeft - from.offsetLeft);
  return cards.indexOf(beyond.sort((a, b) => distance(a) - distance(b))[0] ?? from);
}

function actionFor(event) {
  const key = event.key.toLowerCase();
  const move = (index) => () => select(index(), event.shiftKey);
  if (event.altKey) return undefined;
  if (event.ctrlKey || event.metaKey) {
    const redo = () => travel("redo", "undo");
    const all = () => ((anchor = cards.length - 1), select(0, true));
    return { z: event.shiftKey ? redo : () => travel("undo", "redo"), y: redo, s: save, a: all }[key];
  }
  // By its place, a digit needs no Shift on French or Czech keyboards.
  const name = work.classes[KEYS.indexOf(event.code.match(/^Digit(\d)$/)?.[1] ?? key)];
  if (name) return () => assign(name);
  return {
    arrowleft: move(() => cursor - 1),
    arrowright: move(() => cursor + 1),
    arrowup: move(() => neighbour(-1)),
    arrowdown: move(() => neighbour(1)),
    home: move(() => 0),
    end: move(() => cards.length),
    delete: () => assign(""),
    backspace: () => assign(""),
    " ": () => (byId("large").hidden = !byId("large").hidden),
    escape: () => (byId("large").hidden = true),
  }[key];
}

document.addEventListener("keydown", (event) => {
  const field = byId("new-class");
  if (event.target === field) {
    if (event.key !== "Enter" || event.isComposing) return;
    addClass(field.value);
    field.value = "";
    if (work.classes.length > 1) field.blur();
    return;
  }
  const action = actionFor(event);
  if (action) {
    event.preventDefault();
    action();
  }
});
cards.forEach((card, index) => {
  card.onclick = (event) => select(index, event.shiftKey);
  card.ondblclick = () => (byId("large").hidden = false);
});
byId("large").onclick = () => (byId("large").hidden = true);
byId("clear").onclick = () => assign("");
byId("undo").onclick = () => travel("undo", "redo");
byId("redo").onclick = () => travel("redo", "undo");
byId("save").onclick = save;
window.addEventListener("storage", () => (load(), draw())); // the same page in another tab
window.addEventListener("beforeunload", (event) => isAtRisk && event.preventDefault());

load();
select(work.labels.indexOf(""));
if (!work.classes.length) byId("new-class").focus();
