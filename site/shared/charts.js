// The two charts that the pages draw: ranked bars and lines.

import { element } from "./shell.js";

const SVG = "http://www.w3.org/2000/svg";
const COLUMNS = 500;

/** A list of labels, each with its share from 0 to 1. @param {[string, number][]} rows */
export function bars(rows, asPercent = true) {
  const items = rows.map(([label, share]) => {
    const value = asPercent ? `${(share * 100).toFixed(1)}%` : share.toFixed(2);
    const item = element("li", {}, element("span", {}, label), element("data", {}, value));
    item.style.setProperty("--share", `${Math.max(share, 0) * 100}%`);
    return item;
  });
  return element("ol", { className: "bars" }, ...items);
}

/** @param {string} tag @param {Record<string, string>} attributes */
function shape(tag, attributes) {
  const made = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/** The least and the greatest finite value. @param {number[]} values */
function range(values) {
  const finite = values.filter(Number.isFinite);
  return [Math.min, Math.max].map((pick) => finite.reduce((a, b) => pick(a, b), finite[0]));
}

/** A long series is drawn as the range of each column, so that no spike is lost.
 * @param {number[]} values @param {number} length @param {(value: number) => number} height */
function path(values, length, height) {
  const stride = Math.ceil(length / COLUMNS);
  let [steps, pen] = ["", "M"];
  for (let start = 0; start < values.length; start += stride) {
    const [low, high] = range(values.slice(start, start + stride));
    const x = start / Math.max(length - 1, 1);
    if (low !== undefined) steps += `${pen}${x} ${height(high)}V${height(low)}`;
    pen = low === undefined ? "M" : "L";
  }
  return steps;
}

/** A chart of series against their index, with gaps where a value is not finite.
 * @param {[name: string, values: number[]][]} series */
export function lines(series) {
  const [low = 0, high = 1] = range(series.flatMap(([, values]) => range(values)));
  const length = Math.max(...series.map(([, values]) => values.length));
  const height = (/** @type {number} */ value) =>
    high > low ? (high - value) / (high - low) : 0.5;
  const plot = shape("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img" });
  plot.ariaLabel = `A line chart of ${length} values from ${low} to ${high}`;
  plot.append(shape("path", { d: "M0 0H1M0 .5H1M0 1H1", class: "rules" }));
  const keys = series.map(([name, values], index) => {
    const colour = `series-${index % 4}`;
    plot.append(shape("path", { d: path(values, length, height), class: colour }));
    return element("b", { className: colour }, name);
  });
  const ticks = [high, (high + low) / 2, low].map((tick) => `${Number(tick.toPrecision(3))}`);
  return element(
    "figure",
    { className: "lines" },
    element("div", {}, ...ticks.map((tick) => element("span", {}, tick))),
    plot,
    element("figcaption", {}, "1", element("span", {}, ...keys), `${length}`),
  );
}
