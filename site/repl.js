// The REPL's page. Python is in a worker, so the page never freezes, and Stop can always end it.

import * as output from "./repl_output.js";
import * as shell from "./shared/shell.js";
import { createEditor } from "./vendor/editor.min.js";

const { element, one } = shell;
const SAVED_CODE = `tensorweb code ${location.pathname}`;
const EARLIER_CODE = `${SAVED_CODE} earlier`;

const examples = /** @type {HTMLSelectElement} */ (one("#examples"));
const earlier = one("option[value=earlier]");
/** Python's files, which the page holds so that they outlive a Stop. @type {Map<string, Blob>} */
const files = new Map();
/** @type {Worker} */
let worker;
let isIdle = false;
/** Calls that wait for an answer. @type {Map<number, Record<string, (value: unknown) => void>>} */
const calls = new Map();
let lastCall = 0;

/** @param {"starting" | "idle" | "running"} phase */
function enter(phase) {
  isIdle = phase === "idle";
  one("#run").toggleAttribute("disabled", !isIdle);
  one("#stop").toggleAttribute("disabled", phase !== "running");
  one("main").ariaBusy = String(!isIdle);
}

/** Calls a function of repl.py.
 * @param {string} name @param {unknown[]} args @returns {Promise<any>} */
function ask(name, ...args) {
  const id = ++lastCall;
  worker.postMessage({ id, name, args });
  return new Promise((resolve, reject) => calls.set(id, { resolve, reject }));
}

/** @param {MessageEvent} message output, and perhaps the answer to a call after it */
function receive({ data: { outputs, id, result, error } }) {
  output.add(outputs);
  const call = calls.get(id);
  if (!call) return;
  calls.delete(id);
  output.draw();
  if (error) call.reject(new Error(error));
  else call.resolve(result);
}

function listFiles() {
  const buttons = [...files].map(([name, blob]) =>
    element("button", { title: "Save", onclick: () => shell.save(name, blob) }, name),
  );
  one("#files").replaceChildren(...buttons);
}

/** @param {string} greeting */
async function startPython(greeting) {
  enter("starting");
  worker?.terminate();
  calls.clear();
  output.draw();
  worker = new Worker("repl_worker.js", { type: "module" });
  worker.onerror = (event) => shell.failToStart(event.message ?? "");
  worker.onmessage = receive;
  try {
    shell.offerDevices(await ask("info"));
    await ask("add_files", [...files]);
    shell.say(greeting);
    enter("idle");
    document.body.dataset.state = "ready";
  } catch (error) {
    shell.failToStart(error);
  }
}

async function run() {
  if (!isIdle) return;
  enter("running");
  output.clear();
  shell.showFailure("");
  shell.showProgress("Running…");
  const [device, start] = [shell.picker.value, performance.now()];
  try {
    for (const [name, content] of await ask("run", editor.text(), device)) {
      if (content) files.set(name, new Blob([content]));
      else files.delete(name);
    }
    listFiles();
    shell.showTiming(`${Math.round(performance.now() - start)} ms on ${device}`);
    shell.say("");
    enter("idle");
  } catch (error) {
    shell.showFailure(`Python crashed, and starts afresh. ${error}`);
    await startPython("");
  }
}

/** @param {string} choice from the menu */
async function codeOf(choice) {
  if (choice && choice !== "earlier") return shell.fetchText(`examples/${choice}.py`);
  return localStorage.getItem(choice ? EARLIER_CODE : SAVED_CODE) ?? "";
}

/** An edit makes any code the visitor's own. What was theirs before stays in the menu.
 * @param {string} text */
function keep(text) {
  const own = localStorage.getItem(SAVED_CODE);
  if (own && examples.selectedIndex !== 0) {
    localStorage.setItem(EARLIER_CODE, own);
    earlier.hidden = false;
  }
  localStorage.setItem(SAVED_CODE, text);
  examples.value = "";
  if (location.hash) history.replaceState(null, "", location.pathname);
}

/** Shows shared code, an example or the visitor's own code, as the address says. It runs nothing. */
async function followAddress() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  const [shared, own] = [wanted.get("code"), localStorage.getItem(SAVED_CODE)];
  examples.value = wanted.get("example") ?? ((shared ?? own) === null ? "train" : "");
  if (shared !== null) examples.value = "shared";
  earlier.hidden = localStorage.getItem(EARLIER_CODE) === null;
  try {
    editor.show(shared ?? (await codeOf(examples.value)));
  } catch (error) {
    shell.showFailure(`The example could not be downloaded. ${error}`);
  }
}

const editor = createEditor(one("#editor"), {
  onRun: run,
  members: async (owner) => (isIdle ? ask("members", owner) : []),
  onEdit: keep,
});

one("#run").onclick = run;
one("#stop").onclick = () =>
  startPython("Stopped. Variables are gone. Files from earlier runs are kept.");
one("#share").onclick = async () => {
  history.replaceState(null, "", `#${new URLSearchParams({ code: editor.text() })}`);
  try {
    await navigator.clipboard.writeText(location.href);
    shell.say("A link to this code is on your clipboard.");
  } catch {
    shell.say("The address bar now has a link to this code.");
  }
};
examples.onchange = () => {
  location.hash = `example=${examples.value}`;
};
addEventListener("hashchange", followAddress);
shell.onFiles(one("#file"), async (added) => {
  for (const file of added) files.set(file.name, file);
  const entries = added.map((file) => [file.name, file]);
  await ask("add_files", entries);
  listFiles();
});

shell.showProgress("Downloading Python…");
shell.showSource(["repl.py", "repl.js", "repl_output.js", "repl_worker.js", "index.html"], false);
await Promise.all([followAddress(), startPython("")]);
