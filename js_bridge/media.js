// What the browser knows about images, videos and canvases, for tensorweb/media.

/**
 * @typedef {HTMLImageElement | HTMLVideoElement | HTMLCanvasElement | OffscreenCanvas
 *   | ImageBitmap | VideoFrame} Drawable
 * @typedef {[picture: unknown, width: number, height: number]} Measured
 * @typedef {{getBuffer(type: "u8clamped"): {data: ImageDataArray, release(): void}}} NumpyArray
 */

const HAS_FRAME = 2; // HTMLMediaElement.HAVE_CURRENT_DATA, a name that workers lack

/** The name of an object's class, which holds across frames and workers. @param {unknown} value */
function kindOf(value) {
  return Object.prototype.toString.call(value).slice(8, -1);
}

/** An image as its file has it. A `srcset` scales the size that an element reports, and an SVG is
 * drawn at the size of its element. @param {HTMLImageElement} image */
function unscaled(image) {
  const isResized = image.width !== image.naturalWidth || image.height !== image.naturalHeight;
  if (!isResized && image.currentSrc === image.src && !image.srcset) return image;
  const plain = new Image();
  plain.crossOrigin = image.crossOrigin;
  plain.src = image.currentSrc;
  return plain.complete && plain.naturalWidth ? plain : image;
}

/** A 2D context that shows a picture. It rounds colours where alpha is below 1.
 * @param {Drawable} source @param {number} width @param {number} height */
function drawn(source, width, height, willReadFrequently = false) {
  const context = /** @type {OffscreenCanvasRenderingContext2D} */ (
    new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently })
  );
  context.drawImage(source, 0, 0, width, height);
  return context;
}

/** A frame as it is displayed. WebGL would ignore its rotation, flip and aspect ratio.
 * @param {VideoFrame & {rotation?: number, flip?: boolean}} frame @returns {Measured} */
function upright(frame) {
  const { displayWidth: width, displayHeight: height, visibleRect: stored } = frame;
  const isPlain =
    !frame.rotation && !frame.flip && stored?.width === width && stored.height === height;
  return [isPlain ? frame.clone() : drawn(frame, width, height).canvas, width, height];
}

/** A bitmap or a video by way of a frame, which tells how it is displayed, and whose alpha WebGL
 * does not leave premultiplied.
 * @param {ImageBitmap | HTMLVideoElement} source @param {number} width @param {number} height
 * @returns {Measured} */
function framed(source, width, height) {
  if (!width) return [source, 0, 0];
  if (!("VideoFrame" in globalThis)) return [drawn(source, width, height).canvas, width, height];
  const frame = new VideoFrame(source, { timestamp: 0 });
  const measured = upright(frame);
  frame.close();
  return measured;
}

/** @type {Record<string, (source: any) => Measured>} */
const MEASURES = {
  HTMLImageElement(image) {
    if (!image.complete || !image.naturalWidth) return [image, 0, 0];
    const plain = unscaled(image);
    return [plain, plain.naturalWidth, plain.naturalHeight];
  },
  HTMLVideoElement: (video) =>
    framed(video, video.readyState < HAS_FRAME ? 0 : video.videoWidth, video.videoHeight),
  ImageBitmap: (bitmap) => framed(bitmap, bitmap.width, bitmap.height),
  VideoFrame: (frame) => (frame.displayWidth ? upright(frame) : [null, 0, 0]),
  HTMLCanvasElement: (canvas) => [canvas, canvas.width, canvas.height],
  OffscreenCanvas: (canvas) => [canvas, canvas.width, canvas.height],
  ImageData: (data) => [data, data.width, data.height],
};

/** @param {NumpyArray} array @param {(bytes: ImageDataArray) => void} action */
function withBytes(array, action) {
  const buffer = array.getBuffer("u8clamped");
  try {
    action(buffer.data);
  } finally {
    buffer.release();
  }
}

export default {
  kindOf,

  /** What to read, and its size in pixels: 0 if it has none yet. The caller closes a VideoFrame.
   * @param {unknown} source */
  measure: (source) => MEASURES[kindOf(source)]?.(source),

  /** Copy RGBA bytes out without WebGL.
   * @param {Drawable | ImageData} source @param {number} width @param {number} height
   * @param {NumpyArray} pixels */
  read(source, width, height, pixels) {
    const { data } =
      "data" in source
        ? source
        : drawn(source, width, height, true).getImageData(0, 0, width, height);
    // An ImageData of half floats runs from 0 to 1.
    const levels = data.BYTES_PER_ELEMENT === 1 ? data : Float32Array.from(data, (x) => x * 255);
    withBytes(pixels, (bytes) => bytes.set(levels));
  },

  /** A canvas's 2D context at this size; undefined if the canvas has another kind of context.
   * @param {OffscreenCanvas} canvas @param {number} width @param {number} height */
  prepare(canvas, width, height) {
    const context = canvas.getContext("2d");
    if (context && (canvas.width !== width || canvas.height !== height)) {
      Object.assign(canvas, { width, height });
    }
    return context ?? undefined;
  },

  /** @param {CanvasRenderingContext2D} context @param {NumpyArray} pixels */
  write(context, pixels) {
    const data = context.createImageData(context.canvas.width, context.canvas.height);
    withBytes(pixels, (bytes) => data.data.set(bytes));
    context.putImageData(data, 0, 0);
  },

  /** Replace all pixels, whatever drawing state the page has left on the context.
   * @param {CanvasRenderingContext2D} context @param {Drawable} picture */
  replace(context, picture) {
    context.reset();
    context.drawImage(picture, 0, 0);
  },

  /** A video element that plays a camera's stream. @param {MediaStream} stream */
  player(stream) {
    const video = document.createElement("video");
    return Object.assign(video, { srcObject: stream, muted: true, playsInline: true });
  },

  /** Whether another frame came, once one has, the video has stopped for good, or the wait is off.
   * @param {HTMLVideoElement} video @param {AbortSignal} signal @returns {Promise<boolean>} */
  nextFrame(video, signal) {
    return new Promise((resolve) => {
      const stream = /** @type {MediaStream | null} */ (video.srcObject);
      const isOver = () => signal.aborted || video.ended || video.error || stream?.active === false;
      const settle = (/** @type {boolean} */ came) => {
        video.cancelVideoFrameCallback(request);
        clearInterval(timer);
        resolve(came);
      };
      const request = video.requestVideoFrameCallback(() => settle(true));
      // No event tells of a track that the page has stopped, or of a source that it has removed.
      const hadSource = Boolean(stream ?? video.currentSrc);
      const timer = setInterval(() => {
        if (isOver() || (hadSource && video.networkState === video.NETWORK_EMPTY)) settle(false);
      }, 50);
    });
  },
};
