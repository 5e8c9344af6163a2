// Runs the benchmarks' work in other libraries. Each maker gives a function that takes its input
// from the host and gives its result on the host.

const ARRAYS = { float32: Float32Array, int32: Int32Array, int64: BigInt64Array };

async function fetchArray({ url, dtype, shape }) {
  const buffer = await (await fetch(url)).arrayBuffer();
  return { data: new ARRAYS[dtype](buffer), dtype, shape };
}

async function onnxRuntime({ device, threads, model }, inputs) {
  const ort = await import(`/npm/onnxruntime-web/dist/ort.${device}.min.mjs`);
  ort.env.wasm.numThreads = threads;
  const session = await ort.InferenceSession.create(model, { executionProviders: [device] });
  return async () => {
    const feeds = Object.entries(inputs).map(([name, { dtype, data, shape }]) => [
      name,
      new ort.Tensor(dtype, data, shape),
    ]);
    const results = await session.run(Object.fromEntries(feeds));
    return results[session.outputNames[0]].data;
  };
}

async function liteRt({ threads, model }, { image }) {
  const { loadLiteRt, loadAndCompile, Tensor } = await import("/npm/@litertjs/core/dist/index.js");
  const folder = `${location.origin}/npm/@litertjs/core/wasm/`;
  globalThis.Module = {
    mainScriptUrlOrBlob: `${folder}litert_wasm_threaded_internal.js`,
    locateFile: (name) => folder + name,
  };
  await loadLiteRt(folder, { threads: threads > 1 });
  const options = { accelerator: "wasm", cpuOptions: { numThreads: threads } };
  const compiled = await loadAndCompile(model, options);
  return async () => {
    const input = new Tensor(image.data, image.shape);
    const [output] = await compiled.run(input);
    const values = output.toTypedArray().slice();
    input.delete();
    output.delete();
    return values;
  };
}

async function jax(_, { a, b }) {
  const { init, defaultDevice, numpy } = await import("/npm/@jax-js/jax/dist/index.js");
  await init("wasm");
  defaultDevice("wasm");
  const array = ({ data, shape }) => numpy.array(data, { shape });
  return () => numpy.matmul(array(a), array(b)).data();
}

// Images are channels-last here, as TensorFlow.js wants them.
const TF_OPERATIONS = {
  matmul: (tf, { a, b }) => tf.matMul(a, b),
  convolution: (tf, { x, w }, { stride, padding }) => tf.conv2d(x, w, stride, padding),
  depthwise: (tf, { x, w }, { stride, padding }) => tf.depthwiseConv2d(x, w, stride, padding),
  softmax: (tf, { x }) => tf.softmax(x),
  gate: (tf, { x, y }) => tf.tanh(x).mul(tf.sigmoid(y)).add(x),
  affine: (tf, { x, y }) => tf.relu(x.mul(y).add(1)).mul(0.5).sub(y),
};

const TF_NETWORKS = {
  mlp: (tf, x, [w1, b1, w2, b2]) => tf.relu(x.matMul(w1).add(b1)).matMul(w2).add(b2),
  cnn(tf, x, [w1, b1, w2, b2, w3, b3]) {
    const layer = (input, w, b) => tf.maxPool(tf.relu(tf.conv2d(input, w, 1, 1).add(b)), 2, 2, 0);
    return layer(layer(x, w1, b1), w2, b2)
      .reshape([x.shape[0], -1])
      .matMul(w3)
      .add(b3);
  },
};

function loadScript(src) {
  return new Promise((onload, onerror) => {
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
  });
}

async function tensorFlow({ device, threads, operation, network, ...options }, inputs) {
  await loadScript("/npm/@tensorflow/tfjs/dist/tf.min.js");
  await loadScript("/npm/@tensorflow/tfjs-backend-wasm/dist/tf-backend-wasm.min.js");
  const { tf } = globalThis;
  tf.enableProdMode();
  tf.wasm.setWasmPaths("/npm/@tensorflow/tfjs-backend-wasm/dist/");
  tf.wasm.setThreadsCount(threads);
  if (!(await tf.setBackend(device))) throw new Error(`TensorFlow.js has no ${device}`);
  const upload = ({ data, shape, dtype }) => tf.tensor(data, shape, dtype);
  // The values are read outside `tidy`, which would search each of them for tensors.
  const reading = (compute) => () => {
    const result = tf.tidy(compute);
    const values = result.dataSync();
    result.dispose();
    return values;
  };

  if (operation) {
    const { w, ...varying } = inputs;
    const weights = w && upload(w);
    return reading(() => {
      const tensors = Object.entries(varying).map(([name, input]) => [name, upload(input)]);
      return TF_OPERATIONS[operation](tf, { w: weights, ...Object.fromEntries(tensors) }, options);
    });
  }
  const { x, labels, ...initial } = inputs;
  const weights = Object.values(initial).map((input) => tf.variable(upload(input)));
  const optimiser = tf.train.adam(1e-3, 0.9, 0.999, 1e-8);
  return reading(() => {
    const [batch, wanted] = [upload(x), tf.oneHot(upload(labels), 10)];
    const loss = () =>
      tf.losses.softmaxCrossEntropy(wanted, TF_NETWORKS[network](tf, batch, weights));
    return optimiser.minimize(loss, true);
  });
}

const MAKERS = {
  "ONNX Runtime Web": onnxRuntime,
  "LiteRT.js": liteRt,
  "jax-js": jax,
  "TF.js": tensorFlow,
};

let work;

/** Starts a library on some work, and gives the milliseconds that took. */
export async function prepare({ peer, options, inputs }) {
  const arrays = {};
  for (const [name, input] of Object.entries(inputs)) arrays[name] = await fetchArray(input);
  const start = performance.now();
  work = await MAKERS[peer](options, arrays);
  return performance.now() - start;
}

/** For each of some calls: its milliseconds, and its result's values at some places. */
export async function timeCalls({ count, places }) {
  const calls = [];
  for (let call = 0; call < count; call++) {
    const start = performance.now();
    const values = await work();
    calls.push([performance.now() - start, places.map((place) => Number(values[place]))]);
  }
  return calls;
}
