// The bounded pool of textures for one life of the WebGL context. webgl.js uses it.

/**
 * @typedef {object} Format  A texture format, by the names of WebGL's constants.
 * @property {"RGBA32F"} internal
 * @property {"RGBA"} channels
 * @property {"FLOAT"} uploaded
 * @property {"FLOAT"} read
 *
 * @typedef {object} Extent
 * @property {Format} format
 * @property {number} width
 * @property {number} height
 * @property {number} layers  If any, it is an array of textures, the targets of one draw.
 * @property {number} bytes
 * @property {string} key  Textures with one key can stand in for each other.
 *
 * @typedef {{extent: Extent, texture: WebGLTexture, framebuffer: WebGLFramebuffer}} Surface
 */

const MOST_IDLE_SURFACES = 1024;
const MOST_IDLE_BYTES = 512 * 2 ** 20;

class TexturePool {
  /** @type {Map<string, Surface[]>} Oldest first. */
  #idleByKey = new Map();
  /** @type {Set<Surface>} Oldest first. */
  idle = new Set();
  idleBytes = 0;
  surfaces = 0;
  bytes = 0;

  /** @param {WebGL2RenderingContext} gl @param {number} budget The most bytes to hold.
   * @param {() => void} checkErrors Raises what went wrong before, so that a new error stands out. */
  constructor(gl, budget, checkErrors) {
    this.gl = gl;
    this.budget = budget;
    this.checkErrors = checkErrors;
  }

  /** A surface with any contents, or none if there is no room. Making one changes the bindings.
   * @param {Extent} extent */
  take(extent) {
    return this.#takeIdle(extent, "pop") ?? this.#create(extent);
  }

  /** Bind a surface's texture to the active unit, and give its target. @param {Surface} surface */
  bind({ extent, texture }) {
    const target = extent.layers ? this.gl.TEXTURE_2D_ARRAY : this.gl.TEXTURE_2D;
    this.gl.bindTexture(target, texture);
    return target;
  }

  /** @param {Surface} surface */
  giveBack(surface) {
    const surfaces = this.#idleByKey.get(surface.extent.key);
    if (surfaces) surfaces.push(surface);
    else this.#idleByKey.set(surface.extent.key, [surface]);
    this.idle.add(surface);
    this.idleBytes += surface.extent.bytes;
    this.trim(MOST_IDLE_BYTES);
  }

  /** Destroy the oldest idle surfaces until the rest fit. @param {number} bytes */
  trim(bytes) {
    while (this.idleBytes > bytes || this.idle.size > MOST_IDLE_SURFACES) {
      const [oldest] = this.idle;
      this.#takeIdle(oldest.extent, "shift");
      this.#destroy(oldest);
    }
  }

  /** How many such surfaces one draw can fill. Phones allow fewer bits a pixel than their count of
   * draw buffers suggests. @param {Extent} extent */
  mostTargets(extent) {
    const { gl } = this;
    const [framebuffer, stated] = [gl.createFramebuffer(), gl.getParameter(gl.MAX_DRAW_BUFFERS)];
    const surfaces = Array.from({ length: stated }, () => this.#create(extent));
    gl.bindFramebuffer(gl.FRAMEBUFFER, framebuffer);
    const refused = surfaces.findIndex((surface, target) => {
      const [point, texture] = [gl.COLOR_ATTACHMENT0 + target, surface?.texture ?? null];
      gl.framebufferTexture2D(gl.FRAMEBUFFER, point, gl.TEXTURE_2D, texture, 0);
      return gl.checkFramebufferStatus(gl.FRAMEBUFFER) !== gl.FRAMEBUFFER_COMPLETE;
    });
    gl.deleteFramebuffer(framebuffer);
    for (const surface of surfaces) if (surface) this.#destroy(surface);
    return refused < 0 ? stated : Math.max(refused, 1);
  }

  /** @param {Extent} extent @param {"pop" | "shift"} end */
  #takeIdle(extent, end) {
    const surfaces = this.#idleByKey.get(extent.key);
    const surface = surfaces?.[end]();
    if (!surface) return undefined;
    if (!surfaces?.length) this.#idleByKey.delete(extent.key);
    this.idle.delete(surface);
    this.idleBytes -= extent.bytes;
    return surface;
  }

  /** This waits for the GPU's process, which a steady loop never has to do.
   * @param {Extent} extent @returns {Surface | undefined} */
  #create(extent) {
    const { gl } = this;
    const room = this.budget - (this.bytes - this.idleBytes) - extent.bytes;
    if (room < 0) return undefined;
    this.trim(room);
    this.checkErrors();

    const surface = { extent, texture: gl.createTexture(), framebuffer: gl.createFramebuffer() };
    this.surfaces += 1;
    this.bytes += extent.bytes;
    const { format, width, height, layers } = extent;
    const target = this.bind(surface);
    if (layers) gl.texStorage3D(target, 1, gl[format.internal], width, height, layers);
    else gl.texStorage2D(target, 1, gl[format.internal], width, height);
    if (gl.getError()) {
      this.#destroy(surface);
      if (!this.idle.size) return undefined;
      this.trim(0);
      return this.#create(extent);
    }
    gl.texParameteri(target, gl.TEXTURE_MIN_FILTER, gl.NEAREST);
    gl.texParameteri(target, gl.TEXTURE_MAG_FILTER, gl.NEAREST);
    this.#attach(surface);
    return surface;
  }

  /** @param {Surface} surface */
  #attach({ extent, texture, framebuffer }) {
    const { gl } = this;
    gl.bindFramebuffer(gl.FRAMEBUFFER, framebuffer);
    if (!extent.layers) {
      gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.TEXTURE_2D, texture, 0);
      return;
    }
    const attachments = Array.from({ length: extent.layers }, (_, at) => gl.COLOR_ATTACHMENT0 + at);
    for (const [layer, attachment] of attachments.entries()) {
      gl.framebufferTextureLayer(gl.FRAMEBUFFER, attachment, texture, 0, layer);
    }
    gl.drawBuffers(attachments);
  }

  /** @param {Surface} surface */
  #destroy(surface) {
    this.gl.deleteFramebuffer(surface.framebuffer);
    this.gl.deleteTexture(surface.texture);
    this.surfaces -= 1;
    this.bytes -= surface.extent.bytes;
  }
}

export default TexturePool;
