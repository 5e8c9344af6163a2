// Types of the loader. The npm package `pyodide` supplies Pyodide's own.

import type { PyodideAPI, PyodideConfig } from "pyodide";

export interface Progress {
  /** Bytes of the runtime received so far. */
  loaded: number;
  /** Bytes of the whole runtime. */
  total: number;
  /** The file whose bytes have just arrived. */
  file: string;
}

/** Options that are not listed here, such as `stdout` and `env`, go to `loadPyodide`. */
export interface LoadOptions extends PyodideConfig {
  onProgress?: (progress: Progress) => void;
  /** Threads for the `wasm` device on a cross-origin isolated page. Default: as many as help. */
  threads?: number;
  /** More packages to load: `"micropip"`, or the addresses of wheels. */
  packages?: string[];
  /** Called once the packages are in place and before tensorweb is first imported. */
  prepare?: (pyodide: PyodideAPI) => unknown;
}

/** Resolves to a Pyodide in which `import tensorweb` works. */
export function loadTensorWeb(options?: LoadOptions): Promise<PyodideAPI>;
