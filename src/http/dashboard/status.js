// What a model's status says, as text and tables.

import { hasKey, modelPath } from "./api.js";
import { html, note, notice, table } from "./dom.js";
import { METRICS, bytes, count, number, percent, plural, time } from "./format.js";

const SHOWN_FIELDS = 50;
const FIRST_EXAMPLES = {
  binary: { country: "FR", age: 31, label: 1 },
  multiclass: { text: "claim your free prize", label: "spam" },
  multilabel: { text: "cheap flights to Oslo", label: ["travel", "offer"] },
  regression: { rooms: 3, city: "Oslo", label: 420 },
};

/** A model's entry in the list of models. */
export function summary({ name, status, spec, examples, warnings }) {
  const title = html("strong", {}, name);
  if (status === "stopped") return [title, html("span", { class: "bad" }, "stopped")];
  return [
    title,
    html("span", { class: "muted" }, `${spec.shadow_of ? "challenger" : spec.task} · ${number(examples)}`),
    warnings.length > 0 && html("span", { class: "warn" }, plural(warnings.length, "warning")),
  ];
}

export function heading({ name, status, spec, table_fill }) {
  const facts = spec && [
    spec.task,
    spec.shadow_of && `challenger of ${spec.shadow_of}`,
    `${spec.learner.algorithm} learner`,
    `${table_fill > 0 && table_fill < 0.001 ? "under 0.1%" : percent(table_fill)} of ${number(2 ** spec.bits)} cells in use`,
  ];
  return [html("h2", {}, name), status !== "ok" && html("span", { class: "badge bad" }, status), facts && note(facts.filter(Boolean).join(" · "))];
}

function curl(method, path, body) {
  const key = hasKey() ? ' -H "Authorization: Bearer $LEARND_API_KEY"' : "";
  return html("pre", {}, `curl ${method}${new URL(path, location.href)}${key} -d '${JSON.stringify(body).replaceAll("'", "'\\''")}'`);
}

/** The first command to run: for `model` if there is one, or else to make one. */
export function firstSteps(model) {
  if (!model) return [html("h2", {}, "No models yet"), note("Create one:"), curl("-X PUT ", "models/default", { task: "multiclass" })];
  const { name, spec } = model;
  const example = { ...FIRST_EXAMPLES[spec.task] };
  if (spec.classes?.length > 0) example.label = spec.task === "multilabel" ? spec.classes.slice(0, 1) : spec.classes.at(-1);
  const taught = spec.shadow_of ?? name;
  return [
    html("h3", {}, "Nothing learned yet"),
    note("Teach it an example from a terminal, or in the playground below. The charts appear as it learns."),
    curl("", taught === "default" ? "learn" : modelPath(taught, "learn"), example),
  ];
}

export function figures({ examples, quality, drift, pending, spec }) {
  const figure = (title, value, detail) => html("div", { class: "card" }, note(title), html("p", { class: "large" }, value), note(detail));
  const metrics = METRICS.filter(({ key }) => key in quality.recent);
  return [
    figure("Examples", count(examples), "learned"),
    metrics.map(({ key, title, format }) => figure(`${title}, recent`, format(quality.recent[key]), `${format(quality.lifetime[key])} lifetime`)),
    figure("Drift events", count(drift.count), drift.last ? `last at ${count(drift.last.examples)}` : "none so far"),
    (spec.pending || pending.waiting > 0) && figure("Pending", count(pending.waiting), `${count(pending.expired)} expired`),
  ];
}

export const warnings = (model) => model.warnings.map(({ code, detail }) => notice("warn", code, detail));

export function fields(model) {
  const all = Object.entries(model.fields).sort((a, b) => b[1].count - a[1].count);
  if (all.length === 0) return note("None has been learned yet.");
  const moments = (field) => ["mean", "deviation", "min", "max"].map((key) => number(field[key]));
  const rows = all.slice(0, SHOWN_FIELDS).map(([name, field]) => [name, number(field.count), ...moments(field)]);
  return [
    table(["Name", "Count", "Mean", "SD", "Min", "Max"], rows, { class: "numeric" }),
    all.length > rows.length && note(`The ${rows.length} commonest of ${count(all.length)}.`),
  ];
}

export function snapshots(answer) {
  const row = (it) => [it.requested ? `${it.id} (requested)` : it.id, time(new Date(it.created_at)), count(it.examples), bytes(it.bytes)];
  const rows = answer.snapshots.map(row);
  return rows.length > 0 ? table(["Id", "Taken", "Examples", "Size"], rows, { class: "numeric" }) : note("None has been taken yet.");
}

export function rejections(answer) {
  const rows = answer.rejections.map((it) => [time(new Date(1000 * it.unix_seconds)), count(it.line), it.code, it.detail]);
  return rows.length > 0 ? table(["Time", "Line", "Code", "Cause"], rows) : note("None since the server started.");
}
