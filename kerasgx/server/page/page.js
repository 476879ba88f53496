"use strict";
const byId = (id) => document.getElementById(id);
const add = (parent, tag, properties = {}) =>
  parent.appendChild(Object.assign(document.createElement(tag), properties));

async function ask(path, body) {
  const token = byId("token").value;
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    body: body && JSON.stringify(body),
  });
  byId("sign-in").hidden = response.status !== 401;
  const answer = await response.json();
  if (response.status === 401) throw new Error(token ? "That is not the token." : "");
  if (!response.ok) throw new Error(answer.error.replace(/^instances\[0\](\.|: )/, ""));
  return answer;
}

// Fills the form, and returns a function that gives the instance that it holds.
function build({ kind, instance, sample }) {
  const fields = byId("fields");
  fields.replaceChildren();
  const area = (name, value, rows, style = "") =>
    add(add(fields, "label", { textContent: name, className: `wide ${style}` }), "textarea", { value, rows });
  if (instance.type === "string") {
    const input = area(instance.description ?? "Text", sample, kind === "text" ? 4 : 2);
    return () => input.value;
  }
  if (!instance.required) {
    const lines = Object.entries(sample).map(([key, value]) => `  "${key}": ${JSON.stringify(value)}`);
    const input = area("Instance, as JSON", `{\n${lines.join(",\n")}\n}`, 10, "json");
    return () => JSON.parse(input.value);
  }
  const inputs = Object.entries(instance.properties).map(([name, column], position) => {
    if (column.description === "text") return [name, area(name, sample[name], 3)];
    const label = add(fields, "label", { textContent: name });
    const input = add(label, "input", { value: sample[name], placeholder: column.description });
    const list = add(label, "datalist", { id: `values-${position}` });
    for (const value of column.examples ?? []) add(list, "option", { value });
    input.setAttribute("list", list.id);
    return [name, input];
  });
  // A number that is left as it came stays one, whatever notation training's file had.
  const value = (name, input) => (input.value === String(sample[name]) ? sample[name] : input.value);
  return () => Object.fromEntries(inputs.map(([name, input]) => [name, value(name, input)]));
}

function show(explanation) {
  const result = byId("result");
  for (const why of [explanation, ...(explanation.others ?? [])]) {
    const answer = why.probability === undefined
      ? why.prediction.toLocaleString(undefined, { maximumSignificantDigits: 6 })
      : `probability ${(100 * why.probability).toFixed(1)}%`;
    add(result, "h2", { textContent: `${why.label}: ${answer}` });
    // The server has escaped the user's text, and the page's policy runs no inline script.
    add(result, "div", { innerHTML: why.html });
    delete why.html;
  }
  for (const note of explanation.notes ?? []) add(result, "p", { textContent: `Note: ${note}` });
  const details = add(result, "details", { className: "quiet" });
  add(details, "summary", { textContent: "As JSON" });
  add(details, "pre", { textContent: JSON.stringify(explanation, null, 1) });
}

const reporting = (work) => async (event) => {
  event?.preventDefault();
  byId("error").textContent = "";
  byId("result").replaceChildren();
  byId("explain").disabled = true;
  await work().catch((error) => (byId("error").textContent = error.message));
  byId("explain").disabled = false;
};

const start = reporting(async () => {
  const model = await ask("model");
  const names = model.class_names ?? model.target_names;
  const listed = names.slice(0, 8).join(", ") + (names.length > 8 ? ` and ${names.length - 8} more` : "");
  byId("about").textContent = `It predicts: ${listed}. Change the example below.`;
  const instance = build(model);
  byId("example").hidden = false;
  byId("example").onsubmit = reporting(async () =>
    show((await ask("explain", { instances: [instance()], html: true })).explanations[0]));
});
byId("sign-in").onsubmit = start;
start();
