// Holds the REPL's Python. It answers the page's calls, and streams output to it.

import { loadTensorWeb } from "./tensorweb.js";

// Output is sent at once until a burst uses up its credit, and then in batches. So an endless
// loop of prints cannot swamp the page.
const BURST = 2000;
const MILLISECONDS_A_MESSAGE = 100;
/** @type {[kind: string, content: any][]} */
let unsent = [];
let [credit, creditTime] = [BURST, 0];

/** @param {object} [answer] to a call, which must not overtake the call's output */
function flush(answer) {
  if (answer || unsent.length > 0) postMessage({ outputs: unsent, ...answer });
  unsent = [];
}

/** @param {string} kind @param {unknown} content */
function emit(kind, content) {
  const last = unsent.at(-1);
  if (last?.[0] === kind && typeof content === "string") last[1] += content;
  else unsent.push([kind, content]);
  const now = performance.now();
  credit = Math.min(BURST, credit + (now - creditTime) / MILLISECONDS_A_MESSAGE);
  creditTime = now;
  if (credit >= 1) {
    credit -= 1;
    flush();
  }
}
setInterval(() => flush(), MILLISECONDS_A_MESSAGE);

async function start() {
  const [pyodide, response] = await Promise.all([
    loadTensorWeb({ onProgress: (progress) => emit("progress", progress) }),
    fetch("repl.py"),
  ]);
  pyodide.registerJsModule("repl_page", { emit });
  const globals = pyodide.toPy({ __name__: "repl" });
  pyodide.runPython(await response.text(), { globals, filename: "repl.py" });
  return globals;
}
const python = start();

addEventListener("message", async ({ data: { id, name, args } }) => {
  const answer = await python
    .then(async (globals) => ({ result: await globals.get(name)(...args) }))
    .catch((error) => ({ error: error.message ?? String(error) }));
  flush({ id, ...answer });
});
