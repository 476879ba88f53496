"use strict";
const PAGE = 20;
const byId = (id) => document.getElementById(id);
const examples = JSON.parse(byId("examples").textContent);
const list = byId("list");
let chosen = [];

const filled = (node, values) => node.dataset.pattern.replace(/[A-Z]{3,}/g, (key) => values[key]);
const folded = (text) => text.normalize("NFKC").toLowerCase();
const searched = (one) =>
  (one.searched ??= folded([one.title, one.predicted, one.truth, one.text, ...one.cells.flat()].join("\n")));

async function unpacked(example) {
  const bytes = Uint8Array.from(atob(example.markup), (c) => c.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

function card(example) {
  const node = byId("card").content.firstElementChild.cloneNode(true);
  const part = (name) => node.querySelector("." + name);
  part("title").textContent = example.title;
  part("predicted").textContent = example.predicted;
  part("truth").textContent = example.truth ?? "";
  part("labelled").hidden = example.truth === null;
  part("mistake").hidden = !example.isMistake;
  for (const [name, value] of example.cells) {
    part("cells").appendChild(document.createElement("span")).textContent = `${name}: ${value}`;
  }
  unpacked(example).then(({ views, tree }) => {
    node.showMethod = () => (part("view").innerHTML = views[byId("method").value]);
    node.showMethod();
    part("tree").hidden = !tree;
    part("tree").addEventListener("toggle", () => (part("graph").innerHTML = tree), { once: true });
  });
  return node;
}

function showMore() {
  const shown = list.children.length;
  list.append(...chosen.slice(shown, shown + PAGE).map(card));
  byId("more").hidden = list.children.length === chosen.length;
  byId("count").textContent = filled(byId("count"), { SHOWN: list.children.length, ALL: chosen.length.toLocaleString("en") });
}

function filter() {
  const index = byId("class").selectedIndex;
  const name = index ? JSON.parse(byId("classes").textContent)[index - 1] : null;
  const words = folded(byId("search").value).split(/\s+/);
  chosen = examples.filter(
    (example) =>
      (name === null || example.groups.includes(name)) &&
      (!byId("mistakes").checked || example.isMistake) &&
      words.every((word) => searched(example).includes(word)),
  );
  list.replaceChildren();
  showMore();
}

const sliders = JSON.parse(byId("sliders").textContent);
const share = (part, whole) => (whole ? `${((100 * part) / whole).toFixed(1)}%` : "–");

function slide() {
  const { name, chosen, hits } = sliders[byId("slid").selectedIndex];
  const at = byId("threshold").valueAsNumber;
  byId("at").textContent = filled(byId("at"), { NAME: name, PERCENT: `${at}%` });
  byId("recall").textContent = share(hits[at], hits[0]);
  byId("precision").textContent = share(hits[at], chosen[at]);
  byId("missed").textContent = (hits[0] - hits[at]).toLocaleString("en");
  byId("alarms").textContent = (chosen[at] - hits[at]).toLocaleString("en");
  // A name is not shown in the option if a shell could take it for anything else.
  const safe = /^[\p{L}\p{N}_.-]+$/u.test(name) ? name : "CLASS";
  byId("option").textContent = `--threshold ${safe}=${at / 100}`;
}

function startSlider() {
  byId("threshold").value = sliders[byId("slid").selectedIndex].start;
  slide();
}

if (sliders.length) {
  byId("slid").addEventListener("change", startSlider);
  byId("threshold").addEventListener("input", slide);
  startSlider();
}
byId("search").addEventListener("input", filter);
byId("class").addEventListener("change", filter);
byId("mistakes").addEventListener("change", filter);
byId("more").addEventListener("click", showMore);
byId("method").addEventListener("change", () => {
  for (const node of list.children) node.showMethod?.();
});
filter();
