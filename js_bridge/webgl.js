// The WebGL2 context and the blocks of memory in it. It runs the commands that
// tensorweb/backends/webgl writes, and knows no operation.

/**
 * @typedef {import("./webgl_textures.js").Extent} Extent
 * @typedef {import("./webgl_textures.js").Surface} Surface
 *
 * @typedef {object} Settings
 * @property {typeof import("./webgl_textures.js").default} TexturePool
 * @property {typeof import("./webgl_shaders.js").default} ShaderCache
 * @property {string} vertexSource
 * @property {number} budget  In bytes.
 * @property {Extent} status
 *
 * @typedef {object} Block  What a storage's handle stands for. Each write swaps its surface.
 * @property {Extent} extent
 * @property {Surface | null} surface  None before the first use.
 * @property {number} life  Which life of the context it belongs to.
 *
 * @typedef {object} Draw  Blocks are given by their numbers in the routine.
 * @property {"draw"} name
 * @property {string} source
 * @property {number[]} words  The shader's uniforms.
 * @property {[word: number, argument: number, isFloat: boolean][]} patches  Set at each run.
 * @property {number[]} inputs
 * @property {number[]} outputs  None draws on the context's own canvas.
 * @property {number} rows
 * @property {number} band  The most rows that one job of the GPU may take.
 *
 * @typedef {{name: "copy", from: number, to: number, row: number, rows: number}} Copy
 * @typedef {{name: "move", from: number, to: number}} Move
 * @typedef {{name: "release", block: number}} Release
 * @typedef {Draw | Copy | Move | Release} Command
 *
 * @typedef {Float32Array | Int32Array | Uint32Array} Numbers
 * @typedef {{getBuffer(): {data: Numbers, release(): void}}} NumpyArray
 */

/** @type {WebGL2RenderingContext} */
let gl;
/** @type {Settings} */
let settings;
/** @type {InstanceType<Settings["TexturePool"]>} */
let pool;
/** @type {InstanceType<Settings["ShaderCache"]>} */
let shaders;
let life = 0;
let isReady = false;

/** @type {Block[]} By handle. Handle 0 is the status block, where shaders report faults. */
const blocks = [];
/** @type {number[]} */
const freeHandles = [];

/** An error that Python knows by its name. @param {string} name */
function failure(name, message = "") {
  return Object.assign(new Error(message), { name });
}

/** Begin a life of the context, in which nothing of an earlier one is valid. */
function begin() {
  if (!gl.getExtension("EXT_color_buffer_float")) {
    throw failure("Missing", "this GPU cannot render to floats (EXT_color_buffer_float)");
  }
  gl.disable(gl.DITHER);
  gl.pixelStorei(gl.UNPACK_COLORSPACE_CONVERSION_WEBGL, gl.NONE);
  shaders?.abandon();
  shaders = new settings.ShaderCache(gl, settings.vertexSource);
  pool = new settings.TexturePool(gl, settings.budget, checkErrors);
  life += 1;
  blocks[0] = { extent: settings.status, surface: null, life };
  isReady = true;
}

function checkContext() {
  if (gl.isContextLost()) throw failure("Lost");
  if (!isReady) begin();
}

/** Raise what went wrong since the last check. This waits for the GPU's process. */
function checkErrors() {
  const error = gl.getError();
  checkContext();
  if (error === gl.OUT_OF_MEMORY) {
    // Some draw did not happen, and there is no telling which, so no value can be trusted.
    pool.trim(0);
    isReady = false;
    throw failure("Full", `${pool.bytes}`);
  }
  if (error) throw failure("Refused", `WebGL error 0x${error.toString(16)}`);
}

/** @param {Extent} extent */
function take(extent) {
  const surface = pool.take(extent);
  if (surface) return surface;
  checkContext();
  throw failure("Full", `${pool.bytes - pool.idleBytes} ${extent.bytes}`);
}

/** Give a block another surface, and its old one to the pool.
 * @param {Block} block @param {Surface | null} surface */
function swap(block, surface) {
  if (block.surface && block.life === life && isReady) pool.giveBack(block.surface);
  block.surface = surface;
}

/** The surface to read a block from. One that was never written holds zeros. @param {Block} block */
function surfaceOf(block) {
  if (!block.surface) {
    block.surface = take(block.extent);
    gl.bindFramebuffer(gl.FRAMEBUFFER, block.surface.framebuffer);
    const type = gl[block.extent.format.read];
    const zeros = [0, 0, 0, 0];
    if (type === gl.FLOAT) gl.clearBufferfv(gl.COLOR, 0, zeros);
    else if (type === gl.INT) gl.clearBufferiv(gl.COLOR, 0, zeros);
    else gl.clearBufferuiv(gl.COLOR, 0, zeros);
  }
  return block.surface;
}

/** @param {number} handle */
function blockOf(handle) {
  const block = blocks[handle];
  if (block.life !== life) throw failure("Stale");
  return block;
}

/** @param {number} target @param {WebGLTexture | null} texture */
function attach(target, texture) {
  gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0 + target, gl.TEXTURE_2D, texture, 0);
}

/** @typedef {(operands: Block[], numbers: number[]) => void} Step */

/** @param {Draw} command @returns {Step} */
function prepareDraw({ source, words, patches, inputs, outputs, rows, band }) {
  const integers = Int32Array.from(words);
  const floats = new Float32Array(integers.buffer);
  const attachments = outputs.map((_, target) => gl.COLOR_ATTACHMENT0 + target);
  let shader = shaders.submit(source);

  return (operands, numbers) => {
    if (!shader.program) shader = shaders.submit(source);
    if (!shaders.use(shader, inputs.length)) {
      checkContext();
      throw failure("Refused", `a shader did not compile: ${shaders.complaint(shader)}`);
    }
    for (const [word, argument, isFloat] of patches) {
      (isFloat ? floats : integers)[word] = numbers[argument];
    }
    if (shader.words) gl.uniform4iv(shader.words, integers);

    // Making a surface disturbs the bindings, so all are made first.
    const sources = inputs.map((number) => surfaceOf(operands[number]));
    /** @type {Block[]} */
    const fresh = outputs.map((number) => ({
      extent: operands[number].extent,
      surface: null,
      life,
    }));
    try {
      for (const block of fresh) block.surface = take(block.extent);
    } catch (error) {
      for (const block of fresh) swap(block, null);
      throw error;
    }
    sources.forEach((surface, unit) => {
      gl.activeTexture(gl.TEXTURE0 + unit);
      pool.bind(surface);
    });
    const [first, ...others] = fresh.map(surfaceOf);
    gl.bindFramebuffer(gl.FRAMEBUFFER, first?.framebuffer ?? null);
    for (const [index, { texture }] of others.entries()) attach(index + 1, texture);
    if (others.length) gl.drawBuffers(attachments);

    for (let row = 0; row < rows; row += band) {
      gl.viewport(0, row, first?.extent.width ?? gl.canvas.width, Math.min(band, rows - row));
      gl.drawArrays(gl.TRIANGLES, 0, 3);
      if (band < rows) gl.flush();
    }

    for (const index of others.keys()) attach(index + 1, null);
    if (others.length) gl.drawBuffers([gl.COLOR_ATTACHMENT0]);
    for (const [target, number] of outputs.entries()) swap(operands[number], fresh[target].surface);
  };
}

/** @param {Command} command @returns {Step} */
function prepare(command) {
  switch (command.name) {
    case "draw":
      return prepareDraw(command);
    case "copy":
      return (operands) => {
        const [from, to] = [surfaceOf(operands[command.from]), surfaceOf(operands[command.to])];
        gl.bindFramebuffer(gl.FRAMEBUFFER, from.framebuffer);
        gl.bindTexture(gl.TEXTURE_2D, to.texture);
        gl.copyTexSubImage2D(gl.TEXTURE_2D, 0, 0, command.row, 0, 0, to.extent.width, command.rows);
      };
    case "move":
      return (operands) => {
        swap(operands[command.to], operands[command.from].surface);
        operands[command.from].surface = null;
      };
    case "release":
      return (operands) => swap(operands[command.block], null);
  }
}

/** Call `action` on a numpy array's memory.
 * @param {NumpyArray} array @param {(data: Numbers) => void} action */
function withMemory(array, action) {
  const buffer = array.getBuffer();
  try {
    action(buffer.data);
  } finally {
    buffer.release();
  }
}

/** @param {number} handle */
function bindForUpload(handle) {
  const block = blockOf(handle);
  block.surface ??= take(block.extent);
  gl.bindTexture(gl.TEXTURE_2D, block.surface.texture);
  return block.extent;
}

/** Bind a block for reading, and give the arguments of `readPixels` but the last.
 * @param {number} handle @param {number} row @param {number} rows
 * @returns {[number, number, number, number, GLenum, GLenum]} */
function bindRows(handle, row, rows) {
  checkContext();
  const { framebuffer, extent } = surfaceOf(blockOf(handle));
  gl.bindFramebuffer(gl.FRAMEBUFFER, framebuffer);
  return [0, row, extent.width, rows, gl[extent.format.channels], gl[extent.format.read]];
}

/** Resolves once the GPU has done all that it was given. A fence signals only between tasks. */
async function finished() {
  checkContext();
  const [fence, begun] = [gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0), life];
  gl.flush();
  do {
    await new Promise((resolve) => setTimeout(resolve));
    if (!fence || gl.isContextLost() || !isReady || life !== begun) throw failure("Lost");
  } while (gl.getSyncParameter(fence, gl.SYNC_STATUS) !== gl.SIGNALED);
  gl.deleteSync(fence);
}

export default {
  /** Make the context, and give its limits. @param {Settings} chosen */
  start(chosen) {
    if (typeof OffscreenCanvas === "undefined") {
      throw failure("Missing", "this JavaScript host has no OffscreenCanvas");
    }
    const canvas = new OffscreenCanvas(1, 1);
    const options = { antialias: false, depth: false, powerPreference: "high-performance" };
    const context = canvas.getContext("webgl2", options);
    if (!context) throw failure("Missing", "the browser gave no WebGL2 context");
    gl = context;
    settings = chosen;
    canvas.addEventListener("webglcontextlost", (event) => {
      event.preventDefault(); // asks the browser to restore it
      isReady = false;
    });
    begin();
    // Chromium names the renderer only through an extension, which Firefox has deprecated.
    const isMasked = gl.getParameter(gl.RENDERER) === "WebKit WebGL";
    const unmasked = isMasked && gl.getExtension("WEBGL_debug_renderer_info");
    return {
      renderer: gl.getParameter(unmasked ? unmasked.UNMASKED_RENDERER_WEBGL : gl.RENDERER),
      textureSize: gl.getParameter(gl.MAX_TEXTURE_SIZE),
      drawBuffers: pool.mostTargets(settings.status),
    };
  },

  /** The context, for code that watches it. */
  context: () => gl,

  counts: () => ({
    textures: pool.surfaces,
    texture_bytes: pool.bytes,
    idle_textures: pool.idle.size,
    shaders: shaders.bySource.size,
  }),

  sources: () => [...shaders.bySource.keys()],

  releaseIdle: () => isReady && pool.trim(0),

  /** A function that makes blocks of one extent, and gives their handles. @param {Extent} extent */
  allocator(extent) {
    return () => {
      checkContext();
      const handle = freeHandles.pop() ?? blocks.length;
      blocks[handle] = { extent, surface: null, life };
      return handle;
    };
  },

  /** @param {number} handle */
  free(handle) {
    swap(blocks[handle], null);
    freeHandles.push(handle);
  },

  /** Fill whole rows of a block. @param {number} handle @param {number} row @param {NumpyArray} values */
  upload(handle, row, values) {
    const { format, width } = bindForUpload(handle);
    withMemory(values, (data) => {
      const [channels, type] = [gl[format.channels], gl[format.uploaded]];
      const rows = data.length / 4 / width;
      gl.texSubImage2D(gl.TEXTURE_2D, 0, 0, row, width, rows, channels, type, data);
    });
  },

  /** @param {number} handle @param {number} row @param {number} rows @param {NumpyArray} values */
  download(handle, row, rows, values) {
    const area = bindRows(handle, row, rows);
    withMemory(values, (data) => gl.readPixels(...area, data));
    checkErrors();
  },

  /** Like `download`, through a buffer and a fence.
   * @param {number} handle @param {number} row @param {number} rows @param {NumpyArray} values */
  downloadLater(handle, row, rows, values) {
    const area = bindRows(handle, row, rows);
    const buffer = gl.createBuffer();
    gl.bindBuffer(gl.PIXEL_PACK_BUFFER, buffer);
    gl.bufferData(gl.PIXEL_PACK_BUFFER, 16 * area[2] * rows, gl.STREAM_READ);
    gl.readPixels(...area, 0);
    gl.bindBuffer(gl.PIXEL_PACK_BUFFER, null);
    return finished().then(() => {
      gl.bindBuffer(gl.COPY_READ_BUFFER, buffer);
      withMemory(values, (data) => gl.getBufferSubData(gl.COPY_READ_BUFFER, 0, data));
      gl.deleteBuffer(buffer);
      checkErrors();
    });
  },

  finished,

  /** Fill a block with a picture of its size. @param {number} handle @param {TexImageSource} source */
  uploadPicture(handle, source) {
    const { format } = bindForUpload(handle);
    gl.texSubImage2D(gl.TEXTURE_2D, 0, 0, 0, gl[format.channels], gl[format.uploaded], source);
  },

  /** The context's own canvas at this size, or none where the browser would quietly shrink it.
   * @param {number} width @param {number} height */
  canvas(width, height) {
    const { canvas } = gl;
    if (canvas.width !== width || canvas.height !== height) {
      Object.assign(canvas, { width, height });
    }
    if (gl.drawingBufferWidth === width && gl.drawingBufferHeight === height) return canvas;
    Object.assign(canvas, { width: 1, height: 1 });
    return undefined;
  },

  /** Whether a shader has written the status block since it was last reset. */
  hasStatus: () => isReady && blocks[0].surface !== null,

  resetStatus: () => swap(blocks[0], null),

  /** A function that runs commands. It takes the handles of the first `external` blocks, then
   * the numbers that draws patch in. The remaining blocks are temporary.
   * @param {number} external @param {Extent[]} temporaries @param {Command[]} commands */
  routine(external, temporaries, commands) {
    checkContext();
    const steps = commands.map(prepare);
    return (/** @type {number[]} */ ...numbers) => {
      checkContext();
      const operands = numbers.slice(0, external).map(blockOf);
      for (const extent of temporaries) operands.push({ extent, surface: null, life });
      try {
        for (const step of steps) step(operands, numbers);
      } finally {
        for (const block of operands.slice(external)) swap(block, null);
      }
    };
  },
};
