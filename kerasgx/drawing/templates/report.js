"use strict";
const PAGE = 20;
const byId = (id) => document.getElementById(id);
const examples = JSON.parse(byId("examples").textContent);
const list = byId("list");
let chosen = [];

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
  byId("count").textContent = list.children.length + " of " + chosen.length.toLocaleString("en") + " shown";
}

function filter() {
  const index = byId("class").selectedIndex;
  const name = index ? JSON.parse(byId("classes").textContent)[index - 1] : null;
  chosen = examples.filter(
    (example) =>
      (name === null || example.groups.includes(name)) &&
      (!byId("mistakes").checked || example.isMistake),
  );
  list.replaceChildren();
  showMore();
}

byId("class").addEventListener("change", filter);
byId("mistakes").addEventListener("change", filter);
byId("more").addEventListener("click", showMore);
byId("method").addEventListener("change", () => {
  for (const node of list.children) node.showMethod?.();
});
filter();
