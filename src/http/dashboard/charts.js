// Draws line charts, bars and intervals as SVG.

import { card, html, note, svg } from "./dom.js";
import { number, signed } from "./format.js";

const [WIDTH, HEIGHT] = [340, 156];
const PLOT = { left: 42, right: WIDTH - 14, top: 8, bottom: HEIGHT - 20 };

const isDefined = (point) => point.every(Number.isFinite);
const isAlone = (points, index) => ![points[index - 1], points[index + 1]].some((point) => point && isDefined(point));
const scale = ([low, high], from, to) => (value) => +(from + ((value - low) / (high - low)) * (to - from)).toFixed(1);
const line = (x1, y1, x2, y2, kind) => svg("line", { x1, y1, x2, y2, class: kind });
const text = (x, y, anchor, content) => svg("text", { x, y, "text-anchor": anchor }, content);

/** A range that holds `values`, and round ticks in it. */
function axis(values, { range, from, format = number }, isRounded) {
  let [low, high] = range ?? [Math.min(from ?? Infinity, ...values), Math.max(...values)];
  if (high - low <= 1e-9 * Math.abs(high)) [low, high] = high === 0 ? [0, 1] : [Math.min(0, low), Math.max(0, high)];
  const unit = 10 ** Math.floor(Math.log10((high - low) / 4));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= (high - low) / 5);
  if (isRounded && !range) [low, high] = [Math.floor(low / step) * step, Math.ceil(high / step) * step];
  const [first, last] = [Math.ceil(low / step - 1e-6), Math.floor(high / step + 1e-6)];
  // Adding 0 turns -0 into 0.
  const ticks = Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step + 0);
  return { range: [low, high], ticks, format };
}

/** A gap in the data is a gap in the line. */
function path(points, toX, toY) {
  const step = (point, index) => {
    const place = `${toX(point[0])} ${toY(point[1])}`;
    return index > 0 && isDefined(points[index - 1]) ? `L${place}` : `M${place}`;
  };
  return points.map((point, index) => (isDefined(point) ? step(point, index) : "")).join("");
}

/** A card with lines. Each of `series` has a name, a tone and points; `drifts` are places along x. */
export function chart({ title, series, x = {}, y = {}, drifts = [], caption, empty }) {
  const points = series.flatMap((one) => one.points).filter(isDefined);
  if (points.length === 0) return card(title, note(empty ?? "Not enough examples yet."));
  const across = axis([...points.map((point) => point[0]), ...drifts], x, false);
  const up = axis(points.map((point) => point[1]), y, true);
  const [toX, toY] = [scale(across.range, PLOT.left, PLOT.right), scale(up.range, PLOT.bottom, PLOT.top)];
  const latest = series.map((one) => `${one.name} ends at ${up.format(one.points.findLast(isDefined)?.[1])}`);
  const dot = (tone) => (point) => svg("circle", { cx: toX(point[0]), cy: toY(point[1]), r: 2.5, class: `solid ${tone}` });
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${title}: ${latest.join(", ")}` },
    up.ticks.map((tick) => line(PLOT.left, toY(tick), PLOT.right, toY(tick), "rule")),
    up.ticks.map((tick) => text(PLOT.left - 6, toY(tick) + 4, "end", up.format(tick))),
    across.ticks.map((tick) => text(toX(tick), HEIGHT - 4, "middle", across.format(tick))),
    drifts.map((at) => line(toX(at), PLOT.top, toX(at), PLOT.bottom, "drift")),
    series.toReversed().map(({ points, tone, hasDots }) => [
      svg("path", { d: path(points, toX, toY), class: `curve ${tone}` }),
      points.filter((point, index) => isDefined(point) && (hasDots || isAlone(points, index))).map(dot(tone)),
    ]),
  );
  const keys = drifts.length > 0 ? [...series, { name: "drift", tone: "bad" }] : series;
  const legend = html("ul", { class: "legend" }, keys.map(({ name, tone }) => html("li", { class: tone }, html("span", {}, name))));
  return html("div", { class: "card" }, html("div", { class: "row spread" }, html("h3", {}, title), legend), picture, caption && note(caption));
}

/** A bar for each name and value. `range` must hold zero and every value. */
export function bars(entries, range, format) {
  const toX = scale(range, 0, 100);
  const bar = (value) => {
    const [start, end] = [toX(Math.min(0, value)), toX(Math.max(0, value))];
    const shape = svg("rect", { x: start, width: end - start, height: 1, class: `solid ${value < 0 ? "warn" : "model"}` });
    return svg("svg", { viewBox: "0 0 100 1", preserveAspectRatio: "none", "aria-hidden": true }, shape);
  };
  return html("div", { class: "bars" }, entries.map(([name, value]) => [html("span", {}, name), bar(value), html("span", {}, format(value))]));
}

/** A difference of losses and its interval, on an axis centred on zero. */
export function interval(estimate, [low, high], tone) {
  const reach = 1.1 * Math.max(-low, high) || 1;
  const toX = scale([-reach, reach], 0, WIDTH);
  return svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} 42`, role: "img", "aria-label": `Interval from ${signed(low)} to ${signed(high)}` },
    line(0, 14, WIDTH, 14, "rule"),
    line(toX(0), 2, toX(0), 27, "curve baseline"),
    svg("path", { d: `M${toX(low)} 8v12m0-6H${toX(high)}m0-6v12`, class: `curve ${tone}` }),
    svg("circle", { cx: toX(estimate), cy: 14, r: 4, class: `solid ${tone}` }),
    text(0, 39, "start", "challenger better"),
    text(toX(0), 39, "middle", "0"),
    text(WIDTH, 39, "end", "champion better"),
  );
}
