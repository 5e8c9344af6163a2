// The loader: starts Pyodide with tensorweb in a page, a module worker or Node.
// `tensorweb build` puts it beside the tensorweb-runtime/ folder that it reads.

/** @import { LoadOptions, Progress } from "./tensorweb.d.ts" */

/**
 * What the builder says about the runtime. Each address ends in a hash of the file, so a browser
 * never mixes the cached files of two releases.
 * @typedef {object} Manifest
 * @property {Record<string, {url: string, size: number}>} downloads by the name Pyodide asks for
 * @property {Record<string, string>} bridges addresses of the bridge modules, by name
 * @property {string} pyodide address of Pyodide's own loader
 * @property {string} emscripten address of the script half of Pyodide's interpreter
 * @property {object} lock
 */

const RUNTIME = new URL("./tensorweb-runtime/", import.meta.url);
const ON_DISK = RUNTIME.protocol === "file:";

/** @param {string} path */
const importFromRuntime = (path) => import(new URL(path, RUNTIME).href);

/** @param {URL} url */
async function fetchOrExplain(url) {
  const response = await fetch(url).catch((cause) => {
    throw new Error(`Could not download ${url}: is the network down?`, { cause });
  });
  if (!response.ok) {
    throw new Error(`Could not download ${url}: the server answered ${response.status}.`);
  }
  return response;
}

/**
 * Reads a copy of a response to its end, to count its bytes and to notice a wrong file.
 * @param {Response} response
 * @param {number} size
 * @param {(bytes: number) => void} onBytes
 */
async function watch(response, size, onBytes) {
  const reader = /** @type {ReadableStream<Uint8Array>} */ (response.clone().body).getReader();
  let received = 0;
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    received += chunk.value.length;
    onBytes(chunk.value.length);
  }
  if (received !== size) {
    const advice = "reload without the browser's cache, or upload the whole build again";
    throw new Error(`${response.url} has ${received} bytes, not ${size}: ${advice}.`);
  }
}

/**
 * Runs `start` while all the runtime's files download at once. Left alone, Pyodide asks for them
 * in stages and reports no progress. It takes no responses from outside, so until `start` ends,
 * a `fetch` of one of these files is answered with the download that is already under way.
 * @template T
 * @param {Manifest["downloads"]} downloads
 * @param {((progress: Progress) => void) | undefined} onProgress
 * @param {() => Promise<T>} start
 */
async function withDownloads(downloads, onProgress, start) {
  const total = Object.values(downloads).reduce((sum, { size }) => sum + size, 0);
  let loaded = 0;
  /** @type {Map<string, Promise<Response>>} */
  const underWay = new Map();
  const finished = Object.entries(downloads).map(async ([name, { url, size }]) => {
    const response = fetchOrExplain(new URL(url, RUNTIME));
    underWay.set(new URL(name, RUNTIME).href, response);
    await watch(await response, size, (bytes) => {
      loaded += bytes;
      onProgress?.({ loaded, total, file: name });
    });
  });
  const ordinaryFetch = globalThis.fetch;
  /** @type {typeof fetch} */
  const sharingFetch = (resource, options) => {
    const response = underWay.get(String(resource));
    underWay.delete(String(resource));
    return response ?? ordinaryFetch(resource, options);
  };
  globalThis.fetch = sharingFetch;
  try {
    return (await Promise.all([start(), ...finished]))[0];
  } finally {
    underWay.clear();
    if (globalThis.fetch === sharingFetch) globalThis.fetch = ordinaryFetch;
  }
}

/** @param {Manifest["bridges"]} bridges */
async function importBridges(bridges) {
  const entries = Object.entries(bridges).map(async ([name, path]) => {
    const exported = (await importFromRuntime(path)).default;
    return [name, { exported, url: new URL(path, RUNTIME).href }];
  });
  return Object.fromEntries(await Promise.all(entries));
}

/**
 * Resolves to a Pyodide in which `import tensorweb` works.
 * @param {LoadOptions} [options]
 */
export async function loadTensorWeb(options = {}) {
  const { onProgress, threads, prepare, packages = [], ...pyodideOptions } = options;
  /** @type {Manifest} */
  const manifest = (await importFromRuntime("manifest.js")).default;

  async function start() {
    const [{ loadPyodide }, emscripten, bridges] = await Promise.all([
      importFromRuntime(manifest.pyodide),
      importFromRuntime(manifest.emscripten),
      importBridges(manifest.bridges),
    ]);
    const folder = ON_DISK ? decodeURIComponent(RUNTIME.pathname) : RUNTIME.href;
    /** @type {import("pyodide").PyodideAPI} */
    const pyodide = await loadPyodide({
      indexURL: folder,
      packageBaseUrl: folder,
      lockFileContents: manifest.lock,
      createPyodideModule: emscripten.default,
      ...pyodideOptions,
    });
    pyodide.registerJsModule("tensorweb_bridge", bridges);
    // Pyodide only logs a package that fails to load.
    /** @type {string[]} */
    const failures = [];
    await pyodide.loadPackage(["tensorweb", ...packages], {
      messageCallback: () => {},
      errorCallback: (message) => failures.push(message),
    });
    if (failures.length > 0) throw new Error(failures.join("\n"));
    return pyodide;
  }

  const pyodide = await (ON_DISK ? start() : withDownloads(manifest.downloads, onProgress, start));
  await prepare?.(pyodide);
  if (globalThis.crossOriginIsolated && threads !== 1) {
    await pyodide.pyimport("tensorweb").start_threads(threads);
  }
  return pyodide;
}
