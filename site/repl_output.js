// The REPL's output: text, pictures and plots, drawn no faster than leaves the page responsive.

import { lines } from "./shared/charts.js";
import { element, one, showStartUp } from "./shared/shell.js";

const REST = 4; // after drawing, the page is left alone for this many times as long
const MOST_CHARACTERS = 20_000; // in one stretch of text
const MOST_OUTPUTS = 200;

const output = one("#output");
/** @type {[kind: string, content: unknown][][]} */
const undrawn = [];
let [timer, restMilliseconds] = [0, 0];

/** @param {Element} node */
function append(node) {
  output.append(node);
  if (output.children.length <= MOST_OUTPUTS) return;
  output.children[0].remove();
  output.children[0].replaceWith(element("p", { className: "hint" }, "Earlier output is gone."));
}

/** @param {string} className @param {string} text */
function write(className, text) {
  if (output.lastElementChild?.className !== className) append(element("pre", { className }));
  const last = /** @type {Element} */ (output.lastElementChild);
  const all = last.textContent + text;
  last.textContent = all.length > MOST_CHARACTERS ? `…${all.slice(-MOST_CHARACTERS)}` : all;
}

/** What the worker sends unasked. @type {Record<string, (content: any) => void>} */
const DISPLAYS = {
  progress: showStartUp,
  stdout: (text) => write("stdout", text),
  stderr: (text) => write("stderr", text),
  plot: (series) => append(lines(series)),
  image(bitmap) {
    const { width, height } = bitmap;
    const canvas = element("canvas", { width, height, role: "img", ariaLabel: "A tensor" });
    canvas.getContext("2d")?.drawImage(bitmap, 0, 0);
    append(canvas);
  },
};

/** Draws all that is waiting. */
export function draw() {
  clearTimeout(timer);
  if (undrawn.length === 0) return;
  const start = performance.now();
  for (const [kind, content] of undrawn.splice(0).flat()) DISPLAYS[kind](content);
  output.scrollTop = output.scrollHeight;
  restMilliseconds = REST * (performance.now() - start);
}

/** @param {[kind: string, content: unknown][]} outputs */
export function add(outputs) {
  if (outputs.length > 0 && undrawn.push(outputs) === 1) timer = setTimeout(draw, restMilliseconds);
}

export function clear() {
  output.replaceChildren();
  restMilliseconds = 0;
}
