// Shows one unit at a time, in the order of the table, which can be sorted.
const body = document.querySelector(".listing tbody");
const menu = document.getElementById("unit");
const section = document.querySelector("#rasters section");
const units = [...document.querySelectorAll("template")];
const rows = [...body.rows];

function show(place) {
  section.replaceChildren(units[place].content.cloneNode(true));
  section.dataset.name = units[place].dataset.name;
  rows.forEach((row, other) => row.classList.toggle("chosen", other === place));
  menu.value = place;
}

function fillMenu() {
  const chosen = menu.value || 0;
  menu.replaceChildren(...[...body.rows].map((row) => new Option(row.cells[0].textContent, row.dataset.place)));
  menu.value = chosen;
}

function step(by) {
  const option = menu.options[menu.selectedIndex + by];
  if (option) choose(Number(option.value));
}

function choose(place) {
  show(place);
  history.replaceState(null, "", `#unit=${encodeURIComponent(section.dataset.name)}`);
}

function followLink() {
  const name = new URLSearchParams(location.hash.slice(1)).get("unit");
  const place = units.findIndex((unit) => unit.dataset.name === name);
  if (place < 0) return;
  show(place);
  document.getElementById("rasters").scrollIntoView();
}

function sortBy(heading) {
  const column = heading.cellIndex;
  const before = heading.getAttribute("aria-sort");
  const isDescending = before ? before === "ascending" : column > 0;
  const value = (text) => Number(text.replace(/[,<]/g, "").replace("∞", "Infinity"));
  const compare = (first, second) => {
    if (column === 0) return (first.dataset.place - second.dataset.place) * (isDescending ? -1 : 1);
    const [a, b] = [first, second].map((row) => row.cells[column].textContent);
    if (a === "-" || b === "-") return (a === "-") - (b === "-"); // What is missing always comes last.
    const difference = value(a) - value(b);
    return (Number.isNaN(difference) ? a.localeCompare(b) : difference) * (isDescending ? -1 : 1);
  };
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", isDescending ? "descending" : "ascending");
  body.append(...[...body.rows].sort(compare));
  fillMenu();
}

// A saved panel needs its own copy of the frame that all units share.
function prepareDownload(link) {
  const figure = link.closest("figure");
  const svg = figure.querySelector("svg").cloneNode(true);
  const use = svg.querySelector("use");
  use.replaceWith(document.querySelector(use.getAttribute("href")).cloneNode(true));
  link.download = `${section.dataset.name} ${figure.querySelector("b").textContent}.svg`;
  link.href = `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(svg))}`;
}

rows.forEach((row, place) => (row.dataset.place = place));
fillMenu();
show(0);
followLink();
menu.onchange = () => choose(Number(menu.value));
document.getElementById("previous").onclick = () => step(-1);
document.getElementById("next").onclick = () => step(1);
addEventListener("hashchange", followLink);
addEventListener("keydown", (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (by && event.target !== menu && !(event.altKey || event.ctrlKey || event.metaKey)) step(by);
});
addEventListener("click", ({ target }) => {
  if (target.matches(".listing th button")) sortBy(target.parentNode);
  if (target.matches(".listing a") && target.hash === location.hash) followLink();
  if (target.matches(".panels a")) prepareDownload(target);
});
