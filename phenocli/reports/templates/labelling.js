// What both labelling pages share: classes, storage, undo and the CSV.
"use strict";
const byId = (id) => document.getElementById(id);
const job = JSON.parse(byId("job").textContent);
const STORE = `phenocli-label-${job.key}`;
const KEYS = [..."123456789abcdefghijklmnopqrstuvwxyz"];
const COLOURS = ["#f6c667", "#9fd3f5", "#8fd9b6", "#eeb3d3", "#f5ee8a", "#f4a582", "#c4b5f0"];
const UNDO_STEPS = 500;

// `values` has each card's label or points. A step of `undo` or `redo` lists pairs of a card's
// index and the value to put back.
const work = { classes: [...job.classes], values: [], undo: [], redo: [] };
let byCard = {};
let isAtRisk = false;
let mode; // the page's own part

// Values are stored by frame and region, so they outlive a page that is written again.
function load() {
  try {
    const stored = JSON.parse(localStorage.getItem(STORE)) ?? {};
    byCard = stored.byCard ?? {};
    const given = job.classes.filter((name) => !stored.given?.includes(name));
    work.classes = [...new Set([...(stored.classes ?? usualOrder()), ...given])];
    [work.undo, work.redo] = stored.picks === job.picks ? [stored.undo, stored.redo] : [[], []];
  } catch {
    byId("no-store").hidden = false;
  }
  work.values = job.cards.map((card) => byCard[JSON.stringify(card)] ?? mode.empty);
}

// A model lists its classes by the alphabet, so their keys are taken from an earlier page.
const orderKey = (classes) => `phenocli-label-order-${JSON.stringify([...classes].sort())}`;

function usualOrder() {
  return (!job.isOrdered && JSON.parse(localStorage.getItem(orderKey(job.classes)))) || job.classes;
}

function keep() {
  job.cards.forEach((card, index) => (byCard[JSON.stringify(card)] = work.values[index]));
  const { classes, undo, redo } = work;
  const stored = { picks: job.picks, given: job.classes, byCard, classes, undo, redo };
  try {
    localStorage.setItem(STORE, JSON.stringify(stored));
    localStorage.setItem(orderKey(classes), JSON.stringify(classes));
  } catch {
    byId("no-store").hidden = false;
    isAtRisk = true;
  }
}

function colour(name) {
  return name ? COLOURS[work.classes.indexOf(name) % COLOURS.length] ?? "#ccd1cd" : "";
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function classButtons(name, index) {
  const count = work.values.flatMap(mode.labelsOf).filter((label) => label === name).length;
  const key = element("kbd", {}, KEYS[index] ?? "");
  const button = element("button", { onclick: () => mode.choose(name) }, key, ` ${name} (${count})`);
  button.style.setProperty("--colour", colour(name));
  button.setAttribute("aria-pressed", name === mode.chosen?.());
  const remove = { className: "remove", ariaLabel: `Remove ${name}`, onclick: () => removeClass(name) };
  const isFixed = job.fixed.includes(name);
  return element("span", {}, button, isFixed ? "" : element("button", remove, "×"));
}

function draw() {
  byId("classes").replaceChildren(...work.classes.map(classButtons));
  byId("undo").disabled = !work.undo.length;
  byId("redo").disabled = !work.redo.length;
  mode.draw();
}

// Applies a step, and returns the step that reverses it.
function apply(step) {
  const reverse = step.map(([index]) => [index, work.values[index]]);
  for (const [index, value] of step) work.values[index] = value;
  work.classes = [...new Set([...work.classes, ...step.flatMap(([, one]) => mode.labelsOf(one))])];
  return reverse;
}

function change(step) {
  if (step.length) {
    work.undo = [...work.undo, apply(step)].slice(-UNDO_STEPS);
    work.redo = [];
  }
  keep();
  draw();
}

function travel(from, to) {
  const step = work[from].pop();
  if (!step) return;
  work[to].push(apply(step));
  keep();
  mode.show(step[0][0], step.at(-1)[0]);
}

function addClass(text) {
  const name = text.trim();
  if (name && !work.classes.some((known) => known.toLowerCase() === name.toLowerCase())) {
    work.classes.push(name);
    change([]);
  }
}

// Its labels go with it, and undo brings both back.
function removeClass(name) {
  work.classes = work.classes.filter((known) => known !== name);
  const hasIt = ([, value]) => mode.labelsOf(value).includes(name);
  change([...work.values.entries()].filter(hasIt).map(([at, one]) => [at, mode.without(one, name)]));
}

// The same rules as tables/cells.py: no cell may open as a formula.
function cell(value) {
  const text = String(value ?? "");
  const isNumber = /^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$/.test(text);
  const safe = /^'*[=+\-@\t\r]/.test(text) && !isNumber ? `'${text}` : text;
  return /[",;\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

// Rows go in the order of their classes' keys, which the next round reads from them.
function save() {
  keep();
  const place = (row) => (row.label ? work.classes.indexOf(row.label) : Infinity);
  const given = job.cards.flatMap((card, index) => mode.rows(card, work.values[index]));
  const rows = [...job.earlier, ...given].sort((a, b) => place(a) - place(b) || 0);
  const columns = [...mode.columns, ...["roi", "cant_tell"].filter((c) => rows.some((row) => row[c]))];
  const lines = [columns, ...rows.map((row) => columns.map((column) => row[column]))];
  const text = lines.map((line) => `${line.map(cell).join(",")}\n`).join("");
  // A file name's bytes that are not UTF-8 arrive as lone surrogates, and leave as they were.
  const parts = text
    .split(/([\udc80-\udcff])/u)
    .map((part, index) => (index % 2 ? Uint8Array.of(part.charCodeAt(0) & 255) : part));
  const href = URL.createObjectURL(new Blob(parts, { type: "text/csv" }));
  element("a", { href, download: `${job.name}.csv` }).click();
  isAtRisk = false;
}

function actionFor(event) {
  const key = event.key.toLowerCase();
  const redo = () => travel("redo", "undo");
  if (event.altKey) return undefined;
  if (event.ctrlKey || event.metaKey) {
    const undo = event.shiftKey ? redo : () => travel("undo", "redo");
    return { z: undo, y: redo, s: save, a: mode.selectAll }[key];
  }
  // By its place, a digit needs no Shift on French or Czech keyboards.
  const typed = event.code.match(/^Digit(\d)$/)?.[1] ?? key;
  const name = work.classes[KEYS.indexOf(typed)];
  return name ? () => mode.choose(name) : mode.keys(event)[typed];
}

function start(own) {
  mode = own;
  const field = byId("new-class");
  document.addEventListener("keydown", (event) => {
    const action = event.target !== field && actionFor(event);
    if (action) {
      event.preventDefault();
      action();
    }
  });
  field.form.onsubmit = (event) => {
    event.preventDefault();
    addClass(field.value);
    field.value = "";
    if (work.classes.length > 1) field.blur();
  };
  byId("undo").onclick = () => travel("undo", "redo");
  byId("redo").onclick = () => travel("redo", "undo");
  byId("save").onclick = save;
  // The same page may be open in another tab.
  window.addEventListener("storage", (event) => event.key === STORE && (load(), draw()));
  window.addEventListener("beforeunload", (event) => isAtRisk && event.preventDefault());
  load();
  if (work.classes.length < 2) field.focus();
}
