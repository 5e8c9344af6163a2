// What every page has around its own content: the menu, the device picker, the status line and
// the source view. Text is only ever written as text.

const PAGES = {
  "index.html": "Python",
  "classify.html": "Classify",
  "video.html": "Video",
  "train.html": "Train",
  "gpt.html": "GPT",
  "teach.html": "Teach",
  "search.html": "Search",
  "model.html": "ONNX",
};
const DEVICES = { cpu: "cpu (numpy)", wasm: "wasm (SIMD)", webgl: "webgl (GPU)" };

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {object} [properties] @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @template {HTMLElement} [Found=HTMLElement] @param {string} selector */
export const one = (selector) => /** @type {Found} */ (document.querySelector(selector));

const here =
  location.pathname
    .split("/")
    .pop()
    ?.replace(/(\.html)?$/, ".html") ?? "";
const links = Object.entries(PAGES).map(([href, title]) => {
  const isHere = href === (here in PAGES ? here : "index.html");
  return element("a", { href, ariaCurrent: isHere ? "page" : null }, title);
});
const choices = Object.entries(DEVICES).map(([name, title]) => new Option(title, name));
const status = element("span", { id: "status", role: "status" });
const progress = element("progress", { ariaLabel: "Progress" });
const timing = element("span", { id: "timing" });
const failure = element("p", { id: "failure", role: "alert" });
const notice = element("p", { id: "notice", className: "hint" });

export const picker = element("select", { id: "device", disabled: true }, ...choices);
picker.value = document.body.dataset.device ?? "wasm";

document.head.append(element("link", { rel: "icon", href: "shared/icon.svg" }));
document.body.prepend(element("nav", {}, element("strong", {}, "tensorweb"), ...links));
one("header").after(
  element(
    "div",
    { className: "bar" },
    element("label", {}, "Device ", picker),
    status,
    progress,
    timing,
  ),
  notice,
  failure,
);
document.body.dataset.state = "loading";

/** @param {string} text */
export function say(text) {
  status.textContent = text;
  progress.hidden = true;
}

/** @param {string} text @param {number} [done] @param {number} [total] unknown if absent */
export function showProgress(text, done = 0, total = undefined) {
  if (status.textContent !== text) status.textContent = text;
  progress.hidden = false;
  if (total) progress.value = done / total;
  else progress.removeAttribute("value");
}

/** @param {{loaded: number, total: number}} download of the runtime */
export function showStartUp({ loaded, total }) {
  if (loaded < total) showProgress("Downloading Python…", loaded, total);
  else showProgress("Starting Python…");
}

/** @param {string} text */
export function showTiming(text) {
  timing.textContent = text;
}

/** States what went wrong; "" takes the last such statement away. @param {string} text */
export function showFailure(text) {
  failure.textContent = text;
  if (text) say("");
}

/** @param {unknown} error */
export function failToStart(error) {
  const cause = error instanceof Error ? error.message : error;
  showFailure(`The page could not start. Check your connection and reload. ${cause}`);
  document.body.dataset.state = "failed";
}

/** @param {Record<string, {available: boolean, reason?: string}>} info from `tw.info()` */
export function offerDevices(info) {
  for (const choice of choices) choice.disabled = !info[choice.value].available;
  const missing = choices.filter((choice) => choice.disabled);
  notice.textContent = missing
    .map(({ value }) => `This browser cannot use the ${value} device. ${info[value].reason}`)
    .join(" ");
  if (picker.selectedOptions[0].disabled) picker.value = info.wasm.available ? "wasm" : "cpu";
  picker.disabled = false;
}

/** Calls `take` with files chosen through an input, or dropped on the page if it has `data-drop`.
 * @param {HTMLInputElement} input @param {(files: File[]) => void} take */
export function onFiles(input, take) {
  input.addEventListener("change", () => {
    if (input.files?.length) take([...input.files]);
    input.value = ""; // so that the same file can be chosen again
  });
  if (!("drop" in input.dataset)) return;
  for (const type of /** @type {const} */ (["dragover", "drop"])) {
    /** @param {DragEvent} event */
    const accept = (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      if (type === "drop") take([...event.dataTransfer.files]);
    };
    addEventListener(type, accept, { capture: true });
  }
}

/** Has the browser save a file. @param {string} name @param {BlobPart} content */
export function save(name, content) {
  const href = URL.createObjectURL(new Blob([content]));
  element("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** @param {string} address */
export async function fetchText(address) {
  const response = await fetch(address);
  if (!response.ok) throw new Error(`The server answered ${response.status} for ${address}.`);
  return response.text();
}

/** `import()` from the site's root, for Python, which lacks it. @param {string} address */
export const importModule = (address) => import(new URL(address, document.baseURI).href);

/** Lists the page's files under it. The first is open. @param {string[]} addresses */
export function showSource(addresses, open = true) {
  const files = addresses.map((address, index) => {
    const code = element("pre", { tabIndex: 0 });
    async function fill() {
      const text = await fetchText(address);
      code.textContent = text;
      if (!address.endsWith(".py")) return;
      code.replaceChildren((await import("../vendor/editor.min.js")).highlighted(text));
    }
    const file = element("details", { name: "source" }, element("summary", {}, address), code);
    file.addEventListener("toggle", fill, { once: true });
    file.open = open && index === 0;
    return file;
  });
  one("footer").before(element("section", { id: "source" }, element("h2", {}, "Source"), ...files));
}
