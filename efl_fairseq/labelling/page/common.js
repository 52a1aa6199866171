// What every part of the page shares: building elements, asking the server, and the progress.

export const $ = (id) => document.getElementById(id);

// Strings become text nodes. Nothing on this page is ever parsed as markup.
export function element(tag, attributes = {}, ...children) {
  const node = typeof tag === "string" ? document.createElement(tag) : tag;
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.filter(Boolean));
  return node;
}

// Replaces an element's children, unless that would change nothing. So a poll neither takes the
// focus from a button nor makes a screen reader repeat itself.
export function fill(id, ...children) {
  const fresh = element("div", {}, ...children);
  if (fresh.innerHTML !== $(id).innerHTML) $(id).replaceChildren(...fresh.childNodes);
}

// <bdi> keeps a right-to-left name from reordering the sentence around it.
export const isolated = (text) => element("bdi", {}, text);
export const keycap = (key) => element("kbd", { "aria-hidden": "true" }, key);
export const quiet = (...children) => element("span", { class: "quiet" }, ...children);
export const link = (onclick, ...children) => element("button", { type: "button", class: "link", onclick }, ...children);
export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;

// By most of its letters. The browser goes by the first, so "Re:" would turn an Arabic text around.
export function direction(text) {
  const letters = text.slice(0, 2000).match(/\p{L}/gu) ?? [];
  const leftward = letters.filter((letter) => /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/.test(letter));
  return leftward.length > letters.length / 2 ? "rtl" : "ltr";
}

export const token = new URLSearchParams(location.search).get("token") ?? "";
export const address = (path, query = {}) => `api/${path}?${new URLSearchParams(query)}&token=${encodeURIComponent(token)}`;

const STOPPED = "The server does not answer. Your earlier answers are saved: run efl label again to go on.";
const SLOW = "The server is slow to answer. Your earlier answers are saved. If this lasts, look at its terminal.";
const SLOW_MS = 4000;

async function ask(url, options) {
  const timer = setTimeout(() => complain(SLOW), SLOW_MS);
  const reply = await fetch(url, options).catch(() => null);
  const body = await reply?.json().catch(() => null);
  clearTimeout(timer);
  if (!reply) throw new Error(STOPPED);
  for (const place of document.querySelectorAll(".problem")) {
    if ([STOPPED, SLOW].includes(place.textContent)) place.textContent = "";
  }
  if (reply.ok) return body;
  // The port now serves another run, so nothing that this tab shows may be answered.
  if (reply.status === 401) {
    closeDialogs();
    document.body.classList.add("shut-out");
  }
  const message = body?.error ?? `The server failed (${reply.status}). Its terminal says why.`;
  throw Object.assign(new Error(message), { status: reply.status });
}

export const get = (path, query) => ask(address(path, query));
export const post = (path, body = {}) =>
  ask(address(path), { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

export const openDialogs = () => [...document.querySelectorAll("dialog[open]")];
export const closeDialogs = () => openDialogs().forEach((dialog) => dialog.close());

export function openDialog(dialog) {
  if (!dialog.open) dialog.showModal();
  complain("");
}

// Shows a message where the person is looking: in the dialog that is on top, or else on the page.
export function complain(message) {
  (openDialogs().at(-1)?.querySelector(".problem") ?? $("problem")).textContent = message;
}

export async function attempt(work) {
  complain("");
  try {
    await work();
  } catch (error) {
    complain(error.message);
  }
}

export let progress = null;
const listeners = [];
let asked = 0;
let shown = 0;

export const onProgress = (listener) => listeners.push(listener);
export const classOf = (id) => progress.classes.find((item) => item.id === id);
export const isMultilabel = () => progress.kind === "multilabel";

// A slow reply must not replace a newer one.
export async function refresh() {
  const turn = ++asked;
  const fresh = await get("progress");
  if (turn < shown) return;
  const before = progress;
  [shown, progress] = [turn, fresh];
  for (const listener of listeners) listener(before);
}

// What this tab has done, each with the request that takes it back. It outlasts a reload, but it
// is not in storage while the tab is open, since a duplicate of the tab would inherit it.
export const actions = JSON.parse(sessionStorage.getItem(token) ?? "[]");
addEventListener("pageshow", () => sessionStorage.removeItem(token));
addEventListener("pagehide", () => sessionStorage.setItem(token, JSON.stringify(actions.slice(-200))));

export function remember(action) {
  actions.push(action);
  $("undo").disabled = false;
}

export function answerNames(classes) {
  if (classes === null) return ["Skipped"];
  return classes.length ? classes.map((id) => classOf(id)?.name ?? "…") : ["None of these"];
}

export const sentence = (classes) => answerNames(classes).flatMap((name, index) => [index ? ", " : "", isolated(name)]);

export function tags(classes) {
  const kind = classes?.length ? "tag" : "tag other";
  return answerNames(classes).map((name) => element("bdi", { class: kind }, name));
}

export function excerpt(text, terms = []) {
  const escaped = terms.map((term) => term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replaceAll("'", "['‘’ʼ]"));
  const pieces = terms.length ? text.split(new RegExp(`(${escaped.join("|")})`, "iu")) : [text];
  const marked = pieces.map((piece, index) => (index % 2 ? element("mark", {}, piece) : piece));
  return element("span", { class: "excerpt", dir: direction(text) }, ...marked);
}

// One line of a list of rows, with the row's answer and, in some lists, the model's.
export function rowItem(line, onclick, terms) {
  const notes = [
    line.flagged && element("span", { class: "tag flag" }, "Flagged"),
    ...(line.answer ? tags(line.answer.classes) : []),
    line.rows > 1 && element("span", { class: "quiet small" }, `+${number(line.rows - 1)}`),
    line.guess && element("span", { class: "quiet small" }, "model: ", ...sentence(line.guess)),
  ];
  const button = element(
    "button",
    { class: "plain", "data-row": line.row, onclick },
    element("span", { class: "number quiet small" }, number(line.row)),
    excerpt(line.excerpt, terms),
    element("span", { class: "tags" }, ...notes),
  );
  return element("li", {}, button);
}
