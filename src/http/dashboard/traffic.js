// Rates and latency, from the differences between readings of /metrics.

import { card, note } from "./dom.js";
import { chart } from "./charts.js";

const KEPT_SECONDS = 120;
const COUNTERS = {
  learnd_examples_learned_total: "learned",
  learnd_predictions_total: "predicted",
  learnd_examples_rejected_total: "rejected",
};
const TIMED_ROUTE = /\/(learn|predict|label)(\/stream)?$/;

let readings = [];

function parse(text) {
  const [models, buckets] = [new Map(), { requests: new Map(), streams: new Map() }];
  for (const [, name, labels, value] of text.matchAll(/^(\w+)\{(.*)\} (\S+)$/gm)) {
    const { model, route, le } = Object.fromEntries([...labels.matchAll(/(\w+)="([^"]*)"/g)].map((pair) => pair.slice(1)));
    if (name in COUNTERS) {
      models.set(model, { ...models.get(model), [COUNTERS[name]]: Number(value) });
    } else if (name === "learnd_http_request_duration_seconds_bucket" && TIMED_ROUTE.test(route)) {
      const bound = le === "+Inf" ? Infinity : Number(le);
      const totals = route.endsWith("/stream") ? buckets.streams : buckets.requests;
      totals.set(bound, (totals.get(bound) ?? 0) + Number(value));
    }
  }
  return { models, buckets };
}

/** Keeps a reading. Without `metrics`, the models' own counts still give the rate of learning. */
export function record(models, metrics) {
  const at = performance.now() / 1000;
  const counts = metrics ? parse(metrics) : { models: new Map(models.map((it) => [it.name, { learned: it.examples }])) };
  const isComparable = (reading) => at - reading.at <= KEPT_SECONDS && !reading.buckets === !counts.buckets;
  // Readings taken in quick succession, as when a model is picked, would give wild rates.
  if (readings.length === 0 || at - readings.at(-1).at >= 0.5) readings = [...readings.filter(isComparable), { at, ...counts }];
}

function series(measure) {
  return readings.slice(1).map((after, index) => [after.at - readings.at(-1).at, measure(readings[index], after)]);
}

function rate(name, counter) {
  return series((before, after) => {
    const increase = after.models.get(name)?.[counter] - before.models.get(name)?.[counter];
    // Counters fall when the server restarts.
    return increase >= 0 ? increase / (after.at - before.at) : null;
  });
}

function quantileMs(kind, share) {
  return series((before, after) => {
    const counts = [...after.buckets[kind]].map(([bound, total]) => [bound, total - (before.buckets[kind].get(bound) ?? 0)]);
    const rank = share * counts.at(-1)?.[1];
    if (!(rank > 0)) return null;
    const index = counts.findIndex(([, total]) => total >= rank);
    const [[low, below], [high, upTo]] = [counts[index - 1] ?? [0, 0], counts[index]];
    return 1000 * (high === Infinity ? low : low + ((high - low) * (rank - below)) / (upTo - below));
  });
}

/** The rate and latency charts. `refusal` says why /metrics could not be read, if it could not. */
export function trafficCards(name, refusal) {
  const span = Math.max(20, readings.at(-1).at - readings[0].at);
  const x = { range: [-span, 0], format: (seconds) => (seconds === 0 ? "now" : `${seconds} s`) };
  const rates = [["learned", "model"], ["predicted", "second"], ["rejected", "warn"]]
    .slice(0, refusal ? 1 : 3)
    .map(([counter, tone]) => ({ name: counter, tone, points: rate(name, counter) }));
  const rateCard = chart({ title: "Rate", series: rates, x, y: { from: 0 }, caption: "Examples a second.", empty: "Measuring…" });
  if (refusal || !readings.at(-1).buckets) return [rateCard, card("Latency", note(`Not available: ${refusal ?? "measuring…"}`))];
  // One long upload would swamp the times of single requests, so only the steadier kind is drawn.
  const activity = (kind) => quantileMs(kind, 0.5).filter(([, ms]) => ms !== null).length;
  const kind = activity("streams") > activity("requests") ? "streams" : "requests";
  const quantiles = [
    { name: "median", tone: "model", points: quantileMs(kind, 0.5) },
    { name: "p99", tone: "second", points: quantileMs(kind, 0.99) },
  ];
  const empty = "No learn, predict or label request has come lately.";
  const caption = `Until the response starts, for the ${kind} of all models.`;
  return [rateCard, chart({ title: "Latency, ms", series: quantiles, x, y: { from: 0 }, caption, empty })];
}
