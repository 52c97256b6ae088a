// Clicking spots. A card's value lists its points as [x, y, label], in pixels of the whole frame.
const cards = [...document.querySelectorAll("figure")];
const view = byId("view");
const MOST_ZOOM = 32;
const REACH_PX = 6; // on the screen: a click this near a point removes it
let current = 0;
let zoom = 1;
let chosen;

const box = () => JSON.parse(cards[current].dataset.box);
const chosenClass = () => (work.classes.includes(chosen) ? chosen : work.classes[0]);

function layOut() {
  const [, , width, height] = box();
  const fit = Math.min((view.clientWidth - 2) / width, (view.clientHeight - 2) / height);
  cards[current].style.width = `${width * fit * zoom}px`;
  cards[current].style.height = `${height * fit * zoom}px`;
}

// Zooms around a place on the screen, by default the middle of the view.
function zoomBy(factor, x, y) {
  const frame = view.getBoundingClientRect();
  [x, y] = [x ?? frame.left + frame.width / 2, y ?? frame.top + frame.height / 2];
  const before = cards[current].getBoundingClientRect();
  zoom = Math.max(1, Math.min(MOST_ZOOM, zoom * factor));
  layOut();
  const after = cards[current].getBoundingClientRect();
  view.scrollBy(
    after.left + ((x - before.left) / before.width) * after.width - x,
    after.top + ((y - before.top) / before.height) * after.height - y,
  );
}

function show(index) {
  current = Math.max(0, Math.min(cards.length - 1, index));
  draw();
}

function mark([x, y, label]) {
  const [left, top, width, height] = box();
  const dot = element("i", { title: label });
  dot.style.left = `${(100 * (x + 0.5 - left)) / width}%`;
  dot.style.top = `${(100 * (y + 0.5 - top)) / height}%`;
  dot.style.setProperty("--colour", colour(label));
  return dot;
}

function place(event) {
  const [left, top, width] = box();
  const shown = cards[current].getBoundingClientRect();
  const scale = shown.width / width;
  const x = left + (event.clientX - shown.left) / scale;
  const y = top + (event.clientY - shown.top) / scale;
  const point = [Math.floor(x), Math.floor(y), chosenClass()];
  const isHit = ([px, py]) =>
    (px === point[0] && py === point[1]) || Math.hypot(px + 0.5 - x, py + 0.5 - y) * scale < REACH_PX;
  const points = work.values[current];
  change([[current, points.some(isHit) ? points.filter((one) => !isHit(one)) : [...points, point]]]);
}

function toggleModel() {
  byId("model")?.setAttribute("aria-pressed", !view.classList.toggle("plain"));
}

start({
  empty: [],
  columns: ["path", "x", "y", "label"],
  labelsOf: (points) => points.map(([, , label]) => label),
  without: (points, name) => points.filter(([, , label]) => label !== name),
  rows: ([path], points) => points.map(([x, y, label]) => ({ path, x, y, label })),
  choose: (name) => ((chosen = name), draw()),
  chosen: chosenClass,
  show,
  draw() {
    cards.forEach((card, index) => (card.hidden = index !== current));
    cards[current].querySelector("span").replaceChildren(...work.values[current].map(mark));
    byId("progress").textContent = `${current + 1} of ${cards.length}: ${cards[current].dataset.caption}`;
    byId("previous").disabled = current === 0;
    byId("next").disabled = current === cards.length - 1;
    layOut();
  },
  keys: () => ({
    arrowleft: () => show(current - 1),
    arrowright: () => show(current + 1),
    "+": () => zoomBy(2),
    "=": () => zoomBy(2),
    "-": () => zoomBy(0.5),
    " ": toggleModel,
  }),
});
for (const card of cards) card.onclick = place;
view.addEventListener("wheel", (event) => {
  if (!event.ctrlKey) return; // which a pinch on a touchpad also sets
  event.preventDefault();
  zoomBy(2 ** (-Math.sign(event.deltaY) / 3), event.clientX, event.clientY);
}, { passive: false });
byId("previous").onclick = () => show(current - 1);
byId("next").onclick = () => show(current + 1);
byId("zoom-in").onclick = () => zoomBy(2);
byId("zoom-out").onclick = () => zoomBy(0.5);
if (byId("model")) byId("model").onclick = toggleModel;
new ResizeObserver(layOut).observe(view, { box: "border-box" });
draw();
