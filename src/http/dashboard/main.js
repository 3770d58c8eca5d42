// Polls the server and lays out the page. Controls are never rebuilt, so they keep the focus.

import * as api from "./api.js";
import { byId, card, fill, html, note, notice } from "./dom.js";
import { aimAt } from "./playground.js";
import { comparisonCards, historyCards, plotCards } from "./quality.js";
import * as status from "./status.js";
import { record, trafficCards } from "./traffic.js";

const POLL_MS = 1000;

let timer;
let latestPoll;
let selected;
let isPaused = false;
/** Why this key may not read /metrics. Asking again would only add to the server's count of errors. */
let metricsRefusal;

const show = (id, isShown) => (byId(id).hidden = !isShown);
const panel = (answer, draw) => (answer instanceof Error ? note(`Not available: ${answer.message}`) : draw(answer));

function setConnection(text, tone, trouble) {
  byId("connection").className = `badge ${tone}`;
  fill(byId("connection"), text);
  fill(byId("trouble"), trouble);
  show("trouble", trouble);
}

function listModels(models) {
  const list = byId("models");
  const names = new Set(models.map((model) => model.name));
  [...list.children].filter((item) => !names.has(item.dataset.name)).forEach((item) => item.remove());
  models.forEach((model, index) => {
    if (list.children[index]?.dataset.name !== model.name) {
      const item = html("li", { "data-name": model.name }, html("a", { href: `#/${model.name}` }));
      list.insertBefore(item, list.children[index] ?? null);
    }
    const link = list.children[index].firstChild;
    link.setAttribute("aria-current", model.name === selected);
    // A click is lost if the element under the pointer is replaced between press and release.
    if (!link.matches(":active")) fill(link, status.summary(model));
  });
  while (list.children.length > models.length) list.lastChild.remove();
}

function choose(models) {
  const named = (name) => models.find((model) => model.name === name);
  return named(location.hash.slice(2)) ?? named(selected) ?? models.find((model) => model.examples > 0) ?? models[0];
}

/** Reads all that the page shows. A part that fails is an `Error`, and spoils only its own panel. */
async function load() {
  const { models } = await api.getJson("models");
  const model = choose(models);
  const part = (name) => model && api.getJson(api.modelPath(model.name, name)).catch((error) => error);
  const readMetrics = metricsRefusal ?? api.getText("metrics").catch((error) => error);
  const [metrics, quality, snapshots, rejections] = await Promise.all([readMetrics, ...["quality", "snapshots", "rejections"].map(part)]);
  return { models, model, metrics, quality, snapshots, rejections };
}

function render({ models, model, metrics, quality, snapshots, rejections }) {
  const metricsError = metrics instanceof Error ? metrics : undefined;
  if (metricsError?.status === 403) metricsRefusal = metricsError;
  record(models, !metricsError && metrics);
  if (selected !== model?.name) fill(byId("snapshot-result"));
  selected = model?.name;
  document.title = model ? `${model.name} · learnd` : "learnd";
  const [isStopped, isNew] = [model?.status === "stopped", !model || model.examples === 0];
  show("sign-in", false);
  show("app", true);
  show("forget", api.hasKey());
  show("stopped", isStopped);
  show("start", isNew);
  show("running", model && !isStopped);
  listModels(models);
  fill(byId("heading"), model && status.heading(model));
  fill(byId("stopped"), isStopped && [notice("bad", "This model serves nothing:", model.detail), card("Snapshots", panel(snapshots, status.snapshots))]);
  fill(byId("start"), isNew && status.firstSteps(model));
  if (!model || isStopped) return;

  show("charts", !isNew);
  fill(byId("figures"), (!isNew || model.pending.waiting > 0) && status.figures(model));
  fill(byId("warnings"), status.warnings(model));
  fill(byId("history"), panel(quality, (answer) => historyCards(answer, model.spec.task)));
  fill(byId("plots"), panel(quality, plotCards));
  fill(byId("live"), trafficCards(model.name, metricsError?.message), comparisonCards(model.name, models));
  fill(byId("fields"), status.fields(model));
  fill(byId("snapshots"), panel(snapshots, status.snapshots));
  fill(byId("rejections"), panel(rejections, status.rejections));
  aimAt(model);
}

function askForKey(reason) {
  api.forgetKey();
  metricsRefusal = undefined;
  setConnection("Locked", "warn");
  show("app", false);
  show("forget", false);
  show("sign-in", true);
  fill(byId("key-error"), reason);
  byId("key").focus();
}

async function poll() {
  clearTimeout(timer);
  const [thisPoll, started] = [(latestPoll = {}), performance.now()];
  const result = await load().catch((error) => error);
  if (thisPoll !== latestPoll) return;
  if (result.status === 401) return askForKey(api.hasKey() && "The server does not know that key.");
  if (result.status === 403 && api.hasKey()) return askForKey(`That key cannot be used here: ${result.message}.`);
  // A server that is slow to answer is asked less often.
  if (!isPaused && !document.hidden) timer = setTimeout(poll, Math.max(POLL_MS, 4 * Math.min(performance.now() - started, 2500)));
  if (result instanceof Error) return setConnection("Offline", "bad", `Not up to date: ${result.message}.`);
  setConnection(isPaused ? "Paused" : "Live", isPaused ? "warn" : "good");
  render(result);
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const key = byId("key").value.trim();
  byId("key").value = "";
  // No header can carry anything else, and fetch would fail as if the server were down.
  if (!/^[ -~]+$/.test(key)) return askForKey("A key has only printable ASCII characters.");
  api.setKey(key);
  poll();
});

byId("forget").addEventListener("click", () => {
  api.forgetKey();
  location.reload();
});

byId("pause").addEventListener("click", () => {
  isPaused = !isPaused;
  fill(byId("pause"), isPaused ? "Resume" : "Pause");
  poll();
});

byId("snapshot").addEventListener("click", async () => {
  const taken = await api.post(api.modelPath(selected, "snapshots")).catch((error) => error);
  fill(byId("snapshot-result"), taken instanceof Error ? notice("bad", "Failed:", taken.message) : note(`Saved as ${taken.id}.`));
  poll();
});

addEventListener("hashchange", poll);
document.addEventListener("visibilitychange", () => document.hidden || isPaused || poll());
poll();
