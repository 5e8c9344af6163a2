// Holds the memory of the `wasm` device, compiles the modules that Python writes into it, and
// starts workers. It is also each worker's script. All scheduling is in the generated modules.

const WORKER_NAME = "tensorweb-wasm";
const WORKER_PATIENCE_MS = 30_000;

/**
 * One thread's table of kernels, and its instance of the scheduler.
 * @param {WebAssembly.Memory} memory
 * @param {WebAssembly.Module} schedulerModule
 */
function startThread(memory, schedulerModule) {
  const table = new WebAssembly.Table({ element: "anyfunc", initial: 0 });
  /** @type {number[]} */
  const serials = [];

  /**
   * Puts a kernel in its slot, unless it is there, and gives its `launch` export.
   * @param {number} slot
   * @param {number} serial
   * @param {number} address
   * @param {number} length
   */
  function install(slot, serial, address, length) {
    if (serials[slot] === serial) return undefined;
    const module = new WebAssembly.Module(copyOf(memory, address, length));
    const { exports } = new WebAssembly.Instance(module, { env: { memory, table, run } });
    if (slot >= table.length) table.grow(slot + 1 - table.length);
    table.set(slot, exports.work);
    serials[slot] = serial;
    return exports.launch;
  }

  const instance = new WebAssembly.Instance(schedulerModule, { env: { memory, table, install } });
  const { run, replay, serve, employ, abandon } =
    /** @type {Record<string, (argument?: number) => number>} */ (instance.exports);
  return { install, replay, serve, employ, abandon };
}

/**
 * Modules are compiled from a copy, since not every browser takes a view of shared memory.
 * @param {WebAssembly.Memory} memory
 * @param {number} address
 * @param {number} length
 */
function copyOf(memory, address, length) {
  return new Uint8Array(memory.buffer, address >>> 0, length).slice();
}

/**
 * A shared memory reserves its greatest size at once, which a phone may refuse.
 * @param {number} pages
 * @param {boolean} shared
 * @returns {{memory: WebAssembly.Memory, pages: number}}
 */
function largestMemory(pages, shared) {
  try {
    return { memory: new WebAssembly.Memory({ initial: 1, maximum: pages, shared }), pages };
  } catch (error) {
    if (pages <= 1024) throw error;
    return largestMemory(pages / 2, shared);
  }
}

/** @typedef {{copy(): PythonBytes, getBuffer(): {data: Uint8Array, release(): void}}} PythonBytes */

/**
 * Python's whole heap, of which any of its buffers is a view.
 * @param {PythonBytes} bytes
 */
function heapOf(bytes) {
  const buffer = bytes.getBuffer();
  const heap = buffer.data.buffer;
  buffer.release();
  return heap;
}

/** @param {number} mostPages @param {PythonBytes} anyBytes */
function createEngine(mostPages, anyBytes) {
  const anchor = anyBytes.copy(); // an argument's own proxy dies with the call
  let heap = heapOf(anchor);
  const shared = globalThis.crossOriginIsolated === true;
  const { memory, pages } = largestMemory(mostPages, shared);
  /** @type {WebAssembly.Module} */
  let schedulerModule;
  /** @type {ReturnType<typeof startThread>} */
  let thread;
  /** @type {Worker[]} */
  const workers = [];
  /** @type {Promise<unknown>[]} */
  const starts = [];

  return {
    shared,
    pages,
    cores: globalThis.navigator?.hardwareConcurrency ?? 1,

    /** Copy bytes from Python's heap, or else to it. Only numbers cross, which is quickest.
     * @param {number} address @param {number} pointer @param {number} length
     * @param {boolean} isInwards */
    copy(address, pointer, length, isInwards) {
      if (!heap.byteLength) heap = heapOf(anchor); // growth has detached it
      const here = new Uint8Array(memory.buffer, address, length);
      const there = new Uint8Array(heap, pointer, length);
      if (isInwards) here.set(there);
      else there.set(here);
    },

    /** @param {number} added */
    grow(added) {
      try {
        memory.grow(added);
        return true;
      } catch {
        return false;
      }
    },

    /** @type {(address: number, length: number) => boolean} */
    validate: (address, length) => WebAssembly.validate(copyOf(memory, address, length)),

    /** @type {(address: number, length: number) => void} */
    start(address, length) {
      schedulerModule = new WebAssembly.Module(copyOf(memory, address, length));
      thread = startThread(memory, schedulerModule);
    },

    /** @type {ReturnType<typeof startThread>["install"]} */
    install: (slot, serial, address, length) => thread.install(slot, serial, address, length),

    /** @type {(program: number, inputs: number, ...words: number[]) => number} */
    replay(program, inputs, ...words) {
      new Uint32Array(memory.buffer, inputs, words.length).set(words);
      return thread.replay(program);
    },

    /**
     * Resolves when so many workers are ready.
     * @param {number} count
     * @param {string} url of this file
     */
    async startWorkers(count, url) {
      while (workers.length < count) {
        const worker = new Worker(url, { type: "module", name: WORKER_NAME });
        worker.postMessage({ memory, schedulerModule, number: workers.push(worker) });
        starts.push(
          new Promise((resolve, reject) => {
            setTimeout(() => reject(new Error(`${url} gave no answer`)), WORKER_PATIENCE_MS);
            worker.onmessage = resolve;
            worker.onerror = (event) => reject(new Error(event.message ?? `${url} did not load`));
          }),
        );
      }
      await Promise.all(starts);
    },

    /** @param {number} count */
    employ: (count) => thread.employ(count),

    stopWorkers() {
      for (const worker of workers.splice(0)) worker.terminate();
    },
  };
}

if (globalThis.self?.name === WORKER_NAME) {
  globalThis.onmessage = ({ data: { memory, schedulerModule, number } }) => {
    const { serve, abandon } = startThread(memory, schedulerModule);
    globalThis.postMessage("serving");
    try {
      for (;;) serve(number);
    } finally {
      abandon();
    }
  };
}

export default createEngine;
