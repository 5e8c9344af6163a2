// The JavaScript half of a page or worker that the host drives (see ../browser.py).

/**
 * Output reaches the host through the console, which a busy page or a worker can still write to.
 * @param {string} stream
 */
function forwardTo(stream) {
  const decoder = new TextDecoder();
  return {
    /** @param {Uint8Array} bytes */
    write(bytes) {
      console.debug(`${stream}:${decoder.decode(bytes, { stream: true })}`);
      return bytes.length;
    },
  };
}

/** @type {(request: string) => Promise<string>} Answers a pickled call; both are in base64. */
export let answer;

/** @param {{guest: string, setup: string, env: Record<string, string>, threads?: number}} options */
export async function start({ guest, setup, env, threads }) {
  /** @type {typeof import("../../../js_bridge/tensorweb.d.ts")} */
  const { loadTensorWeb } = await import(new URL("tensorweb.js", import.meta.url).href);
  await loadTensorWeb({
    env,
    threads: threads ?? undefined,
    async prepare(pyodide) {
      pyodide.setStdout(forwardTo("stdout"));
      pyodide.setStderr(forwardTo("stderr"));
      pyodide.setStdin({ stdin: () => null });
      const globals = pyodide.toPy({ __name__: "tensorweb_guest" });
      pyodide.runPython(guest, { globals, filename: "<guest>" });
      const answerInPython = globals.get("answer");
      answer = (request) =>
        new Promise((resolve, reject) => {
          // After a fatal error, Python's own promise never settles.
          /** @type {any} */ (pyodide)._api.on_fatal = reject;
          answerInPython(request).then(resolve, reject);
        });
      await pyodide.runPythonAsync(setup);
    },
  });
}
