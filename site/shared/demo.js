// Starts a demo: loads tensorweb, then runs the file that `<script type="text/python">` names.

import * as charts from "./charts.js";
import * as shell from "./shell.js";

const MODULES = ["shared/page.py", "shared/pictures.py", "shared/training.py"];
const script = shell.one('script[type="text/python"]').getAttribute("src") ?? "";
const main = shell.one("main");

async function start() {
  const [pyodide, source, ...modules] = await Promise.all([
    import("../tensorweb.js").then(({ loadTensorWeb }) =>
      loadTensorWeb({ onProgress: shell.showStartUp }),
    ),
    ...[script, ...MODULES].map(shell.fetchText),
  ]);
  pyodide.registerJsModule("shell", { ...shell, ...charts });
  for (const [index, address] of MODULES.entries()) {
    pyodide.FS.writeFile(address.replace("shared/", ""), modules[index]);
  }
  const failure = await pyodide.pyimport("page").run(source, script);
  if (failure) throw new Error(failure);
  main.inert = false;
  document.body.dataset.state = "ready";
}

main.inert = true;
shell.showProgress("Downloading Python…");
await start().catch(shell.failToStart);
shell.showSource([script, script.replace(".py", ".html"), ...MODULES]);
