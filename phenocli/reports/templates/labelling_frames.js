// Labelling whole frames. A card's value is its label, "" for none, or CANT_TELL.
const CANT_TELL = false;
const cards = [...document.querySelectorAll("figure")];
const large = byId("large");
let anchor = 0;
let cursor = 0; // one past the last card once that is labelled, so that a further key does nothing

const isRanging = () => byId("range").getAttribute("aria-pressed") === "true";
const setRanging = (isOn) => byId("range").setAttribute("aria-pressed", isOn);
const spelt = (value) => (value === CANT_TELL ? "can't tell" : value);

function selection() {
  const first = Math.min(anchor, cursor);
  const all = Array.from({ length: Math.abs(anchor - cursor) + 1 }, (_, offset) => first + offset);
  return all.filter((index) => index < cards.length);
}

function select(index, extend) {
  cursor = Math.max(0, Math.min(cards.length - 1, index));
  if (!extend || !large.hidden) anchor = cursor; // the large view labels only what it shows
  draw();
  cards[cursor].scrollIntoView({ block: "nearest" });
}

function assign(value) {
  const chosen = selection();
  if (!chosen.length) return;
  change(chosen.filter((index) => work.values[index] !== value).map((index) => [index, value]));
  setRanging(false);
  if (value === "") return;
  if (chosen.at(-1) + 1 < cards.length) return select(chosen.at(-1) + 1);
  anchor = cursor = cards.length;
  large.hidden = true;
  draw();
}

function enlarge(isLarge) {
  large.hidden = !isLarge;
  select(cursor, true);
}

// Returns the frame above or below the cursor. A camera's last row may be short.
function neighbour(direction) {
  const from = cards[cursor] ?? cards.at(-1);
  const beyond = cards.filter((card) => direction * (card.offsetTop - from.offsetTop) > 0);
  const distance = (card) =>
    1e4 * Math.abs(card.offsetTop - from.offsetTop) + Math.abs(card.offsetLeft - from.offsetLeft);
  return cards.indexOf(beyond.sort((a, b) => distance(a) - distance(b))[0] ?? from);
}

start({
  empty: "",
  columns: ["path", "label"],
  labelsOf: (value) => (value ? [value] : []),
  without: () => "",
  rows([path, roi], value) {
    return value === "" ? [] : [{ path, roi, label: value || "", cant_tell: !value || "" }];
  },
  choose: assign,
  selectAll: () => ((anchor = cards.length - 1), select(0, true)),
  show: (first, last) => ((anchor = first), select(last, true)),
  draw() {
    const selected = new Set(selection());
    cards.forEach((card, index) => {
      card.classList.toggle("selected", selected.has(index));
      card.style.setProperty("--colour", colour(spelt(work.values[index])));
      card.querySelector("b").textContent = spelt(work.values[index]);
    });
    const done = work.values.filter((value) => value !== "").length;
    byId("progress").textContent = `${done} of ${cards.length} labelled`;
    byId("enlarge").setAttribute("aria-pressed", !large.hidden);
    byId("range").disabled = !large.hidden;
    if (large.hidden) return;
    large.querySelector("img").src = cards[cursor].querySelector("img").src;
    const label = spelt(work.values[cursor]) || "no label";
    large.querySelector("span").textContent = `${cards[cursor].title}: ${label}`;
  },
  keys(event) {
    const move = (index) => () => select(index(), event.shiftKey);
    return {
      arrowleft: move(() => cursor - 1),
      arrowright: move(() => cursor + 1),
      arrowup: move(() => neighbour(-1)),
      arrowdown: move(() => neighbour(1)),
      home: move(() => 0),
      end: move(() => cards.length),
      0: () => assign(CANT_TELL),
      delete: () => assign(""),
      backspace: () => assign(""),
      " ": () => enlarge(large.hidden),
      escape: () => enlarge(false),
    };
  },
});
cards.forEach((card, index) => {
  card.onclick = (event) => select(index, event.shiftKey || isRanging());
  card.ondblclick = () => enlarge(true);
});
large.querySelector("img").onclick = () => enlarge(false);
byId("previous").onclick = () => select(cursor - 1);
byId("next").onclick = () => select(cursor + 1);
byId("enlarge").onclick = () => enlarge(large.hidden);
byId("range").onclick = () => setRanging(!isRanging());
byId("cant-tell").onclick = () => assign(CANT_TELL);
byId("clear").onclick = () => assign("");
if (work.values.includes("")) select(work.values.indexOf(""));
else ((anchor = cursor = cards.length), draw());
