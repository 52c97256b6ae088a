// Steps through a camera's noon pictures. The chosen day is the address's #YYYY-MM-DD.
(() => {
  const viewer = document.getElementById("viewer");
  if (!viewer) return;
  const { days, views, address } = JSON.parse(document.getElementById("pictures").textContent);
  if (!days.length) return;
  const DAY_MS = 86400000;
  const number = (text) => Date.parse(text) / DAY_MS;
  const spelt = (day) => new Date(day * DAY_MS).toISOString().slice(0, 10);
  const newYear = (year) => number(`${String(year).padStart(4, "0")}-01-01`);
  const numbers = days.map(number);
  const slider = viewer.querySelector("input");
  let shown = days.length - 1;

  const nearest = (day) =>
    numbers.reduce((best, own, i) => (Math.abs(own - day) < Math.abs(numbers[best] - day) ? i : best), 0);

  function show(wanted) {
    shown = nearest(wanted);
    const day = days[shown];
    viewer.querySelector("img").src = address.replace("DAY", day);
    viewer.querySelector("figcaption").textContent =
      numbers[shown] === wanted ? `${day}, near noon` : `${day}, nearest to ${spelt(wanted)}`;
    slider.value = shown;
    drawOutlines(views.findLast(([since]) => since <= day)?.[1] ?? []);
    drawWeek(wanted);
    for (const year of document.querySelectorAll(".year")) {
      const isOwn = Number(year.dataset.year) === Number(day.slice(0, 4));
      const path = isOwn ? `M${numbers[shown] - newYear(year.dataset.year)} -6v112` : "";
      for (const cursor of year.querySelectorAll(".cursor")) cursor.setAttribute("d", path);
      if (isOwn) year.closest("details")?.setAttribute("open", "");
    }
  }

  function drawOutlines(outlines) {
    const drawing = viewer.querySelector("svg");
    const make = (parent, tag) => parent.appendChild(document.createElementNS(drawing.namespaceURI, tag));
    drawing.replaceChildren();
    for (const [name, outline] of outlines) {
      const path = make(drawing, "path");
      path.setAttribute("d", outline);
      make(path, "title").textContent = name;
    }
  }

  function drawWeek(middle) {
    const cells = [-3, -2, -1, 0, 1, 2, 3].map((offset) => {
      const day = spelt(middle + offset);
      const cell = document.createElement(days.includes(day) ? "a" : "span");
      if (days.includes(day)) {
        cell.href = `#${day}`;
        cell.append(Object.assign(new Image(), { src: address.replace("DAY", day), alt: "" }));
      } else {
        cell.append(Object.assign(document.createElement("div"), { className: "blank" }));
      }
      if (day === days[shown]) cell.setAttribute("aria-current", "date");
      cell.append(new Date(day).toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone: "UTC" }));
      return cell;
    });
    document.getElementById("week").replaceChildren(...cells);
  }

  // While dragging, the address waits: browsers limit how often it may change.
  let pending;
  function go(day) {
    show(day);
    clearTimeout(pending);
    pending = setTimeout(() => history.replaceState(null, "", `#${spelt(day)}`), 300);
  }

  function step(count) {
    const index = nearest(numbers[shown] + count);
    go(numbers[index === shown ? shown + Math.sign(count) : index] ?? numbers[shown]);
  }

  function followAddress() {
    clearTimeout(pending);
    const day = number(location.hash.slice(1));
    if (/^#\d{4}-\d\d-\d\d$/.test(location.hash) && !Number.isNaN(day)) show(day);
  }

  for (const drawing of document.querySelectorAll(".year svg")) {
    const choose = (event) => {
      const box = drawing.getBoundingClientRect();
      const x = (371 * (event.clientX - box.left)) / box.width;
      const row = Math.min(6, Math.floor((7 * (event.clientY - box.top)) / box.height));
      const offset = drawing.matches(".calendar") ? 7 * Math.floor(x / 7) + row : Math.round(x);
      go(newYear(drawing.closest(".year").dataset.year) + offset);
    };
    drawing.addEventListener("click", choose);
    if (!drawing.matches(".calendar")) drawing.addEventListener("pointermove", (event) => event.buttons && choose(event));
  }
  for (const button of viewer.querySelectorAll("button")) button.onclick = () => step(Number(button.dataset.days));
  addEventListener("keydown", (event) => {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (direction && event.target !== slider && !event.altKey && !event.metaKey) step(direction * (event.shiftKey ? 7 : 1));
  });
  addEventListener("hashchange", followAddress);
  slider.oninput = () => go(numbers[slider.value]);
  slider.value = slider.max = shown;
  viewer.querySelector(".steps").hidden = false;
  drawWeek(numbers[shown] - 3);
  followAddress();
})();
