"use strict";
// Coordinates are pixels of the frame at full size, from its top left corner.
const byId = (id) => document.getElementById(id);
const job = JSON.parse(byId("job").textContent);
const { width, height } = job.file.view;
const view = byId("view");
const TAP_PX = 6; // a pointer that moves less has tapped
const MAX_ZOOM = 16;
const CURVE_PX = 360; // the width at which greenness is measured

let regions = restored() ?? job.file.regions;
let draft = null; // the corners of the region being drawn
let selected = null; // a region's place in the list
let corner = null; // { polygon, index } in the selected region
let box = { x: 0, y: 0, zoom: 1 };
let committed = snapshot();
const past = [];
const future = [];

// Undo, and keeping the work

function snapshot() {
  return JSON.stringify({ regions, draft });
}

function restored() {
  try {
    return JSON.parse(localStorage.getItem(job.key));
  } catch {
    return null;
  }
}

function commit() {
  if (snapshot() !== committed) {
    past.push(committed);
    future.length = 0;
  }
  settle();
}

function settle() {
  committed = snapshot();
  try {
    localStorage.setItem(job.key, JSON.stringify(regions));
  } catch {
    window.onbeforeunload = () => true;
  }
  render();
}

function travel(from, to) {
  commit();
  if (!from.length) return;
  to.push(committed);
  ({ regions, draft } = JSON.parse(from.pop()));
  select(selected < regions.length && !draft ? selected : null);
  settle();
}

function problem() {
  const keys = regions.map(({ name }) => name.trim().toLowerCase().replace(/[\s_-]+/g, "_"));
  const twin = regions.find((_, n) => keys.indexOf(keys[n]) < n);
  if (keys.includes("")) return "Give each region a name.";
  return twin ? `Two regions are named ${twin.name}. Rename one.` : "";
}

function save() {
  if (draft) finish();
  if (problem() || !regions.length) return;
  const round = (polygon) => polygon.map((point) => point.map((n) => Math.round(10 * n) / 10));
  const lines = regions.map((one) => JSON.stringify({ ...one, polygons: one.polygons.map(round) }));
  const text = `{"version": ${job.file.version},\n"regions": [\n${lines.join(",\n")}\n],
"view": ${JSON.stringify(job.file.view)}}\n`;
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  link.download = job.name;
  link.click();
  window.onbeforeunload = null;
}

// Editing

function select(place) {
  selected = place;
  corner = null;
}

function begin() {
  select(null);
  draft = [];
  commit();
}

function finish() {
  if (draft.length > 2) {
    let number = regions.length + 1;
    while (regions.some(({ name }) => name === `region_${number}`)) number++;
    select(regions.push({ name: `region_${number}`, species: "", polygons: [draft] }) - 1);
  }
  draft = null;
  commit();
}

function remove() {
  if (draft) draft.pop();
  else if (corner?.polygon.length > 3) corner.polygon.splice(corner.index, 1);
  else if (selected !== null) {
    const { polygons } = regions[selected];
    if (corner && polygons.length > 1) polygons.splice(polygons.indexOf(corner.polygon), 1);
    else regions.splice(selected, 1), select(null);
  }
  corner = null;
  commit();
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const middle = (a, b) => [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2];
const pathOf = (polygons) => polygons.map((points) => `M${points.join(" ")}Z`).join("");
const screenPixel = () => 1 / view.getScreenCTM().a;

function inFrame([clientX, clientY]) {
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(view.getScreenCTM().inverse());
  return [clamp(x, 0, width), clamp(y, 0, height)];
}

/** List the selected region's corners, and the middles of its longer edges, which make new ones. */
function handles() {
  const shortest = 36 * screenPixel();
  return (regions[selected]?.polygons ?? []).flatMap((polygon) =>
    polygon.flatMap((point, index) => {
      const next = polygon[(index + 1) % polygon.length];
      const added = { polygon, index: index + 1, point: middle(point, next), isNew: true };
      return [{ polygon, index, point }, ...(distance(point, next) > shortest ? [added] : [])];
    }),
  );
}

/** Return the region under a point. Where they overlap, each tap takes the next. */
function regionAt([x, y]) {
  const under = regions.flatMap(({ polygons }, place) =>
    pen.isPointInPath(new Path2D(pathOf(polygons)), x, y, "evenodd") ? [place] : [],
  );
  return under[(under.indexOf(selected) + 1) % under.length] ?? null;
}

// Mouse and touch

const pointers = new Map();
let gesture = null;

function zoom(factor, [x, y] = [box.x + width / box.zoom / 2, box.y + height / box.zoom / 2]) {
  const next = clamp(box.zoom * factor, 1, MAX_ZOOM);
  const ratio = box.zoom / next;
  box = { x: x - (x - box.x) * ratio, y: y - (y - box.y) * ratio, zoom: next };
  pan(0, 0);
}

function pan(right, down) {
  const spare = 1 - 1 / box.zoom;
  box.x = clamp(box.x - right * screenPixel(), 0, width * spare);
  box.y = clamp(box.y - down * screenPixel(), 0, height * spare);
  renderView();
}

view.onpointerdown = (event) => {
  if (event.button) return;
  document.activeElement.blur();
  const start = [event.clientX, event.clientY];
  view.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, start);
  const point = inFrame(start);
  const reach = (event.pointerType === "mouse" ? 9 : 18) * screenPixel();
  const [handle] = handles()
    .filter((one) => distance(one.point, point) < reach)
    .sort((a, b) => distance(a.point, point) - distance(b.point, point));
  gesture = pointers.size > 1 ? { hasMoved: true } : { start, point, reach, handle };
};

view.onpointermove = (event) => {
  const before = pointers.get(event.pointerId);
  const now = [event.clientX, event.clientY];
  if (!before || (!gesture.hasMoved && distance(now, gesture.start) < TAP_PX)) return;
  gesture.hasMoved = true;
  pointers.set(event.pointerId, now);
  if (gesture.handle) {
    grab(gesture.handle);
    corner.polygon[corner.index] = inFrame(now);
    return render();
  }
  const other = [...pointers.values()].find((point) => point !== now);
  if (other) zoom(distance(now, other) / distance(before, other) || 1, inFrame(middle(now, other)));
  pan((now[0] - before[0]) / pointers.size, (now[1] - before[1]) / pointers.size);
};

view.onpointerup = view.onpointercancel = (event) => {
  if (!pointers.delete(event.pointerId)) return;
  const { point, reach, handle, hasMoved } = gesture;
  if (!hasMoved && event.type === "pointerup") {
    if (handle) grab(handle);
    else if (!draft) select(regionAt(point));
    else if (draft.length < 3 || ![draft[0], draft.at(-1)].some((p) => distance(p, point) < reach)) {
      draft.push(point);
    } else finish();
  }
  commit();
};

function grab(handle) {
  if (handle.isNew) handle.polygon.splice(handle.index, 0, handle.point);
  handle.isNew = false;
  corner = handle;
}

view.onwheel = (event) => {
  event.preventDefault();
  zoom(event.deltaY < 0 ? 1.2 : 1 / 1.2, inFrame([event.clientX, event.clientY]));
};

// Greenness

const rows = Math.max(Math.round((CURVE_PX * height) / width), 1);
const sheet = Object.assign(document.createElement("canvas"), { width: CURVE_PX, height: rows });
const pen = sheet.getContext("2d", { willReadFrequently: true });
const sourceOf = (frame) => `data:image/jpeg;base64,${frame.jpeg}`;
const curves = new Map();
let pictures = [];

async function pixelsOf(frame) {
  const image = Object.assign(new Image(), { src: sourceOf(frame) });
  await new Promise((done) => (image.onload = done));
  pen.imageSmoothingQuality = "high";
  pen.drawImage(image, 0, 0, CURVE_PX, rows);
  return pen.getImageData(0, 0, CURVE_PX, rows).data;
}

/** Return the GCC of polygons in each frame: green over the sum of red, green and blue. */
function curveOf(polygons) {
  const path = pathOf(polygons);
  if (curves.has(path)) return curves.get(path);
  pen.clearRect(0, 0, CURVE_PX, rows);
  pen.scale(CURVE_PX / width, rows / height);
  pen.fill(new Path2D(path), "evenodd");
  pen.resetTransform();
  const mask = pen.getImageData(0, 0, CURVE_PX, rows).data;
  const inside = [];
  for (let n = 0; n < mask.length; n += 4) if (mask[n + 3]) inside.push(n);
  const curve = pictures.map((rgba) => {
    let [green, total] = [0, 0];
    for (const n of inside) {
      green += mask[n + 3] * rgba[n + 1];
      total += mask[n + 3] * (rgba[n] + rgba[n + 1] + rgba[n + 2]);
    }
    return green / total;
  });
  if (curves.size > 2 * regions.length + 50) curves.clear();
  if (pictures.length) curves.set(path, curve);
  return curve;
}

// Showing it

const colourOf = (place) => job.colours[place % job.colours.length];
const firstDay = job.frames[0].day;
const dayX = ({ day }) => 42 + (350 * (day - firstDay)) / (job.frames.at(-1).day - firstDay || 1);

function shape(tag, attributes, text = "") {
  const element = document.createElementNS(view.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

function renderView() {
  view.setAttribute("viewBox", [box.x, box.y, width / box.zoom, height / box.zoom].join(" "));
  const px = screenPixel();
  const dot = ([cx, cy], radius, fill) => shape("circle", { cx, cy, r: radius * px, fill });
  const shapes = regions.flatMap(({ name, polygons }, place) => {
    const [fill, points] = [colourOf(place), polygons[0]];
    const [x, y] = [0, 1].map((axis) => points.reduce((sum, p) => sum + p[axis], 0) / points.length);
    const kind = place === selected ? "selected" : "";
    return [
      shape("path", { d: pathOf(polygons), fill, stroke: fill, class: kind }),
      shape("text", { x, y, "font-size": 13 * px, "stroke-width": 3 * px }, name),
    ];
  });
  for (const { polygon, index, point, isNew } of handles()) {
    const isHeld = !isNew && corner?.polygon === polygon && corner.index === index;
    shapes.push(dot(point, isNew ? 3 : 5, isHeld ? "#f00" : isNew ? "#fff8" : "#fff"));
  }
  if (draft?.length) {
    const fill = colourOf(regions.length);
    shapes.push(shape("path", { d: `M${draft.join(" ")}`, fill, stroke: fill, class: "selected" }));
    shapes.push(...draft.map((point, index) => dot(point, index ? 4 : 7, "#fff")));
  }
  view.lastElementChild.replaceChildren(...shapes);
  view.style.cursor = draft ? "crosshair" : "";
}

function renderCurves() {
  const drawn = [...regions.map((one) => one.polygons), ...(draft?.length > 2 ? [[draft]] : [])];
  const all = drawn.map(curveOf);
  const known = all.flat().filter(Number.isFinite);
  const [low, high] = [Math.min(...known, 0.33) - 0.005, Math.max(...known, 0.38) + 0.005];
  const gccY = (gcc) => 170 - (150 * (gcc - low)) / (high - low);
  const now = dayX(job.frames[byId("day").value]);
  const active = draft?.length > 2 ? regions.length : selected;
  const lines = all.map((curve, place) => {
    const points = curve.flatMap((gcc, n) => (gcc >= 0 ? [[dayX(job.frames[n]), gccY(gcc)]] : []));
    const look = { stroke: colourOf(place), "stroke-width": place === active ? 3.5 : 1.3 };
    return shape("polyline", { points: points.join(" "), fill: "none", ...look });
  });
  byId("curves").replaceChildren(
    shape("path", { d: `M42,20V170H392M${now},20V170`, fill: "none", stroke: "#aab3ad" }),
    shape("text", { x: 42, y: 12 }, "Greenness (GCC) at noon"),
    ...[low, high].map((gcc) => shape("text", { x: 8, y: gccY(gcc) + 4 }, gcc.toFixed(2))),
    shape("text", { x: 42, y: 186 }, job.frames[0].caption),
    shape("text", { x: 392, y: 186, "text-anchor": "end" }, job.frames.at(-1).caption),
    ...lines,
  );
}

/** Keep the rows that are there, so that one being typed in keeps its focus. */
function renderList() {
  const list = byId("regions");
  while (list.children.length > regions.length) list.lastElementChild.remove();
  while (list.children.length < regions.length) list.append(byId("row").content.cloneNode(true));
  regions.forEach((region, place) => {
    const row = list.children[place];
    row.style.setProperty("--colour", colourOf(place));
    row.className = place === selected ? "selected" : "";
    row.querySelector("button").onclick = () => (regions.splice(place, 1), select(null), commit());
    for (const input of row.querySelectorAll("input")) {
      input.value = region[input.dataset.key];
      input.onfocus = () => (draft || select(place), render());
      input.oninput = () => ((region[input.dataset.key] = input.value), render());
      input.onchange = commit;
    }
  });
}

function help() {
  if (draft) return "Click or tap each corner around the plant, then the first one again or Finish.";
  if (selected === null) {
    return "Pick a region to edit it, or start a new one. Scroll or pinch to zoom, and drag to pan.";
  }
  return "Drag a corner to move it, or a small dot to add one. Name the region in the list.";
}

function render() {
  renderView();
  renderCurves();
  renderList();
  byId("help").textContent = help();
  byId("problem").textContent = problem();
  byId("problem").hidden = !problem();
  byId("draw").textContent = draft ? "Finish" : "New region";
  byId("draw").setAttribute("aria-pressed", Boolean(draft));
  byId("remove").textContent = draft || corner ? "Delete corner" : "Delete region";
  byId("remove").disabled = draft ? !draft.length : selected === null;
  byId("undo").disabled = !past.length;
  byId("redo").disabled = !future.length;
  byId("save").disabled = Boolean(problem()) || !(regions.length || draft?.length > 2);
}

function showDay(place) {
  byId("day").value = place;
  const frame = job.frames[byId("day").value];
  view.firstElementChild.setAttribute("href", sourceOf(frame));
  byId("caption").textContent = frame.caption;
  renderCurves();
}

const step = (days) => showDay(Number(byId("day").value) + days);
const actions = {
  draw: () => (draft ? finish() : begin()),
  remove,
  save,
  undo: () => travel(past, future),
  redo: () => travel(future, past),
  "zoom-in": () => zoom(1.5),
  "zoom-out": () => zoom(1 / 1.5),
  earlier: () => step(-1),
  later: () => step(1),
};
for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
byId("day").oninput = () => step(0);
byId("curves").onclick = ({ clientX, currentTarget }) => {
  const { left, width: shown } = currentTarget.getBoundingClientRect();
  const gaps = job.frames.map((frame) => Math.abs(dayX(frame) - (400 * (clientX - left)) / shown));
  showDay(gaps.indexOf(Math.min(...gaps)));
};

document.onkeydown = (event) => {
  const key = (event.ctrlKey || event.metaKey ? "^" : "") + event.key.toLowerCase();
  const action = {
    "^s": save,
    "^z": event.shiftKey ? actions.redo : actions.undo,
    "^y": actions.redo,
    n: actions.draw,
    enter: draft && finish,
    escape: () => ((draft = null), select(null), commit()),
    delete: remove,
    backspace: remove,
    arrowleft: actions.earlier,
    arrowright: actions.later,
  }[key];
  if (!action || (event.target.type === "text" && key !== "^s")) return;
  event.preventDefault();
  action();
};
window.onresize = renderView;

view.style.aspectRatio = `${width} / ${height}`;
view.firstElementChild.setAttribute("width", width);
view.firstElementChild.setAttribute("height", height);
byId("day").max = job.frames.length - 1;
showDay(job.first);
render();
Promise.all(job.frames.map(pixelsOf)).then((loaded) => ((pictures = loaded), render()));
