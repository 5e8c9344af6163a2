// The bounded cache of shader programs for one life of the WebGL context. webgl.js uses it.

/**
 * @typedef {object} Shader
 * @property {WebGLProgram | null} program  None once it has left the cache.
 * @property {WebGLShader} fragment
 * @property {WebGLUniformLocation | null} [words]  Missing until the link has been waited for.
 * @property {number} used  When it last drew.
 */

const MOST_SHADERS = 1024;

class ShaderCache {
  /** @type {Map<string, Shader>} */
  bySource = new Map();
  #clock = 0;

  /** @param {WebGL2RenderingContext} gl @param {string} vertexSource */
  constructor(gl, vertexSource) {
    this.gl = gl;
    gl.getExtension("KHR_parallel_shader_compile");
    this.vertex = this.#compile(gl.VERTEX_SHADER, vertexSource);
  }

  /** The shader with this source. A new one starts to compile, and is not waited for.
   * @param {string} source */
  submit(source) {
    const { gl, bySource } = this;
    let shader = bySource.get(source);
    if (shader) return shader;
    if (bySource.size >= MOST_SHADERS) {
      const [key, oldest] = [...bySource].reduce((a, b) => (a[1].used <= b[1].used ? a : b));
      gl.deleteProgram(oldest.program);
      oldest.program = null;
      bySource.delete(key);
    }
    const fragment = this.#compile(gl.FRAGMENT_SHADER, source);
    const program = gl.createProgram();
    gl.attachShader(program, this.vertex);
    gl.attachShader(program, fragment);
    gl.linkProgram(program);
    gl.deleteShader(fragment); // it goes when the program does
    shader = { program, fragment, used: ++this.#clock };
    bySource.set(source, shader);
    return shader;
  }

  /** Make a shader current, waiting for its link the first time. False if that failed.
   * @param {Shader} shader @param {number} samplers */
  use(shader, samplers) {
    const { gl } = this;
    const program = /** @type {WebGLProgram} */ (shader.program);
    const isNew = shader.words === undefined;
    if (isNew && !gl.getProgramParameter(program, gl.LINK_STATUS)) return false;
    gl.useProgram(program);
    shader.used = ++this.#clock;
    if (isNew) {
      for (let unit = 0; unit < samplers; unit++) {
        gl.uniform1i(gl.getUniformLocation(program, `input${unit}`), unit);
      }
      shader.words = gl.getUniformLocation(program, "words");
    }
    return true;
  }

  /** Why a shader could not be used. @param {Shader} shader */
  complaint({ fragment, program }) {
    return this.gl.getShaderInfoLog(fragment) || (program && this.gl.getProgramInfoLog(program));
  }

  /** Mark every shader as gone, so that the routines which hold one submit it to the next cache. */
  abandon() {
    for (const shader of this.bySource.values()) shader.program = null;
  }

  /** @param {GLenum} type @param {string} source */
  #compile(type, source) {
    const shader = /** @type {WebGLShader} */ (this.gl.createShader(type));
    this.gl.shaderSource(shader, source);
    this.gl.compileShader(shader);
    return shader;
  }
}

export default ShaderCache;
