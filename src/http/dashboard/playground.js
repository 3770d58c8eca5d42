// Predicts, explains and teaches one example. Polling never touches what the user has typed.

import { modelPath, post } from "./api.js";
import { bars } from "./charts.js";
import { byId, fill, html, note, notice } from "./dom.js";
import { percent, plural, signed } from "./format.js";

const SHOWN_BARS = 12;
const SUGGESTED_FIELDS = 40;
const LABEL_HINTS = { binary: "1 or 0", multiclass: "a class", multilabel: '["a", "b"]', regression: "a number" };

const [example, label, answer] = ["example", "label", "answer"].map(byId);
/** What was typed for each model, by name. */
const drafts = new Map();
let current;
let latestRequest;

function suggestion({ fields }) {
  const value = (field) => ("mean" in field ? Number(field.mean.toPrecision(3)) : "text");
  const entries = Object.entries(fields).slice(0, SUGGESTED_FIELDS).map(([name, field]) => [name, value(field)]);
  const features = entries.length > 0 ? Object.fromEntries(entries) : { text: "claim your free prize" };
  return JSON.stringify("features" in features || "label" in features ? { features } : features, null, 2);
}

/** Points the playground at `model`, if it is not there already. */
export function aimAt(model) {
  if (current === model.name) return;
  [current, latestRequest] = [model.name, undefined];
  example.value = drafts.get(current) ?? suggestion(model);
  label.value = "";
  label.placeholder = model.spec.classes?.slice(0, 3).join(", ") || LABEL_HINTS[model.spec.task];
  fill(answer, note("Edit the example, then predict it, see why, or teach its label."));
}

function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** The example with its label. It is spliced as text, because JavaScript would round a long id. */
function labelled() {
  const [text, typed, parsed] = [example.value.trim(), label.value.trim(), parse(example.value)];
  // The server explains a missing label or bad JSON better than this page could.
  if (typed === "" || parsed === undefined || !text.startsWith("{")) return text;
  if ("label" in parsed) throw new Error('the example has a "label" already; remove it, or empty the Label box');
  const value = parse(typed) === undefined ? JSON.stringify(typed) : typed;
  return `${text.slice(0, -1)}${Object.keys(parsed).length > 0 ? "," : ""}"label":${value}}`;
}

function explanation({ contributions, explained_class }) {
  const shown = contributions.slice(0, SHOWN_BARS).map((it) => [it.feature, it.contribution]);
  const rest = contributions.slice(SHOWN_BARS);
  if (rest.length > 0) shown.push([plural(rest.length, "other"), rest.reduce((sum, it) => sum + it.contribution, 0)]);
  const reach = Math.max(...shown.map(([, value]) => Math.abs(value))) || 1;
  const title = explained_class == null ? "Contributions to the score" : `Contributions to the score of ${explained_class}`;
  return shown.length > 0 && [html("h3", {}, title), bars(shown, [-reach, reach], signed)];
}

function spell(prediction) {
  if (prediction === null) return "no class known yet";
  if (Array.isArray(prediction)) return prediction.join(", ") || "no class";
  return String(typeof prediction === "number" && !Number.isInteger(prediction) ? Number(prediction.toPrecision(6)) : prediction);
}

function describe(result) {
  const likeliest = Object.entries(result.probabilities ?? {}).sort((a, b) => b[1] - a[1]).slice(0, SHOWN_BARS);
  if ("probability" in result) likeliest.push(["positive class", result.probability]);
  const isLearned = "examples" in result;
  return [
    isLearned && notice("good", "Learned.", `The model has seen ${plural(result.examples, "example")}.`),
    html("div", {}, note(isLearned ? "Prediction before learning" : "Prediction"), html("p", { class: "large" }, spell(result.prediction))),
    likeliest.length > 0 && bars(likeliest, [0, 1], percent),
    result.contributions && explanation(result),
  ];
}

async function send(path, body) {
  const request = (latestRequest = {});
  let shown;
  try {
    shown = [await post(modelPath(current, path), body())].flat().map(describe);
  } catch (error) {
    shown = notice("bad", "Failed:", error.message);
  }
  if (request === latestRequest) fill(answer, shown);
}

example.addEventListener("input", () => drafts.set(current, example.value));
byId("predict").addEventListener("click", () => send("predict", () => example.value));
byId("explain").addEventListener("click", () => send("predict?explain=true", () => example.value));
byId("try").addEventListener("submit", (event) => {
  event.preventDefault();
  send("learn", labelled);
});
