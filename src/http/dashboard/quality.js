// How good a model is: its history, its plots, and its standing against a rival.

import { chart, interval } from "./charts.js";
import { card, html, note, table } from "./dom.js";
import { METRICS, count, number, percent, plural, signed } from "./format.js";

// More classes than this do not fit on a phone.
const CONFUSED_CLASSES = 8;

export function historyCards({ history, lifetime, drift_events }, task) {
  const line = (name, tone, side, key) => ({ name, tone, points: history.map((point) => [point.examples, point[side][key]]) });
  const shared = { x: { from: 0 }, drifts: drift_events.map((event) => event.examples), empty: "The first point comes after 50 examples." };
  const cards = METRICS.filter(({ key }) => key in lifetime).map(({ key, title, format }) => {
    const series = [line("model", "model", "model", key), line("baseline", "baseline", "baseline", key)];
    return chart({ ...shared, title, series, y: { format } });
  });
  if (task !== "regression") return cards;
  const series = [line("predicted", "model", "model", "mean_prediction"), line("observed", "second", "model", "mean_outcome")];
  return [...cards, chart({ ...shared, title: "Mean", series })];
}

function confusionCard({ classes, weights }) {
  const totals = weights.map((row) => row.reduce((sum, weight) => sum + weight, 0));
  const commonest = [...classes.keys()].sort((a, b) => totals[b] - totals[a]);
  const shown = commonest.slice(0, CONFUSED_CLASSES).sort((a, b) => a - b);
  const head = (index, scope) => html("th", { scope, title: classes[index] }, classes[index]);
  const cell = (truth, predicted) => {
    const [weight, share] = [weights[truth][predicted], weights[truth][predicted] / totals[truth] || 0];
    const element = html("td", { title: `${count(weight)}: ${percent(share)} of ${classes[truth]}` }, number(weight));
    // The policy forbids style attributes, but not the style object.
    element.style.setProperty("--share", share.toFixed(2));
    return element;
  };
  const columns = html("thead", {}, html("tr", {}, html("th", {}), shown.map((index) => head(index, "col"))));
  const rows = shown.map((truth) => html("tr", {}, head(truth, "row"), shown.map((predicted) => cell(truth, predicted))));
  const cut = shown.length < classes.length ? ` Only the ${shown.length} commonest are shown.` : "";
  const grid = html("table", { class: "confusion" }, columns, html("tbody", {}, rows));
  return card("Confusion", grid, note(`True class down, predicted class across.${cut}`));
}

function unitChart(title, points, diagonal, top, caption) {
  const series = [
    { name: "model", tone: "model", points, hasDots: points.length <= 10 },
    { name: diagonal, tone: "baseline", points: [[0, 0], [top, top]] },
  ];
  return chart({ title, series, x: { range: [0, top] }, y: { range: [0, top] }, caption });
}

export function plotCards({ confusion, roc, calibration }) {
  const rates = calibration.map((point) => [point.predicted, point.observed]);
  // Rare events would otherwise huddle in one corner.
  const top = Math.min(1, 1.25 * Math.max(...rates.flat()));
  return [
    confusion.classes.length > 0 && confusionCard(confusion),
    roc.length > 0 && unitChart("ROC", roc, "chance", 1, "True positive rate by false positive rate."),
    rates.length > 0 && unitChart("Calibration", rates, "ideal", top, "Observed rate by predicted probability."),
  ];
}

function comparisonCard({ name, comparison }) {
  const { champion, verdict, difference, examples } = comparison;
  const tone = { better: "good", worse: "bad" }[verdict] ?? "model";
  const losses = [[`${champion} (champion)`, number(comparison.champion_loss)], [name, number(comparison.challenger_loss)]];
  const [low, high] = comparison.interval.map(signed);
  return html(
    "div",
    { class: "card comparison" },
    html("div", { class: "row spread" }, html("h3", {}, "Challenger"), html("span", { class: `badge ${tone}` }, verdict)),
    table(["Model", "Recent loss"], losses, { class: "numeric" }),
    interval(difference, comparison.interval, tone),
    note(`Difference ${signed(difference)} after ${plural(examples, "example")}; the 99% interval is ${low} to ${high}.`),
  );
}

/** The comparisons in which the model called `name` is the champion or the challenger. */
export function comparisonCards(name, models) {
  return models.filter((model) => model.comparison && [model.name, model.comparison.champion].includes(name)).map(comparisonCard);
}
