// Starts the page, binds its keys, and keeps it in step with the server.

import { $, complain, keycap, openDialog, openDialogs, progress, refresh } from "./common.js";
import * as view from "./card.js";
import { accept, awaitsSuggestion, catchUp, choose, fetchSuggestion, holdOff, start } from "./answering.js";
import { openClasses } from "./classes.js";
import "./accuracy.js";
import "./finish.js";
import "./lists.js";
import "./side.js";

// How often the server is asked for news, while some is expected and otherwise.
const WAITING_MS = 250;
const IDLE_MS = 1500;
// A letter is a shortcut only if no other follows it in this time. The longer time is for one that
// leads to a change, if it also starts a word in a class's name.
const LETTER_MS = 250;
const INITIAL_MS = 700;
const CHANGING = ["none", "skip", "undo", "open-classes"];
// A second click at the same place in this time is a double click.
const DOUBLE_CLICK_MS = 400;

const controls = new Map();
for (const control of document.querySelectorAll("[data-key]")) {
  const { key } = control.dataset;
  controls.set(key.toLowerCase(), control);
  control.setAttribute("aria-keyshortcuts", key);
  if (control.tagName === "BUTTON") control.append(keycap({ Escape: "Esc", Delete: "Del" }[key] ?? key));
}

// By its place on the keyboard where the layout has no such key: digits in French, letters in Arabic.
function keyOf(event) {
  const typed = event.key.toLowerCase();
  if (controls.has(typed) || /^[a-z\d]$/.test(typed)) return typed;
  return /^(?:Key|Digit)(.)$/.exec(event.code)?.[1].toLowerCase() ?? typed;
}

// The letter that is waiting to be a shortcut or the start of a word.
let waiting = null;

function stopWaiting() {
  const stopped = waiting;
  clearTimeout(waiting?.timer);
  waiting = null;
  return stopped;
}

function wait(letter, control) {
  const isInitial = progress.classes.some(({ name }) => name.toLowerCase().split(/[\s_]/).some((word) => word[0] === letter.toLowerCase()));
  const row = view.card?.row;
  const act = () => view.card?.row === row && control.click();
  waiting = { letter, act, timer: setTimeout(() => stopWaiting().act(), isInitial && CHANGING.includes(control.id) ? INITIAL_MS : LETTER_MS) };
}

// The browser then puts the key that is being pressed into the field.
function beginTyping(letters = "") {
  if (!view.card) return;
  $("filter").focus();
  view.setFilter($("filter").value + letters);
}

function onCharacter(event) {
  if (waiting && waiting.letter !== event.key) return beginTyping(stopWaiting().letter);
  stopWaiting()?.act();
  const key = keyOf(event);
  const [id, control] = [view.digitKeys().get(key), controls.get(key)];
  const isClassName = progress.classes.some(({ name }) => name.toLowerCase() === event.key.toLowerCase());
  if (!$("use-keys").checked || (!id && (isClassName || !control?.checkVisibility()))) return event.key !== " " && beginTyping();
  event.preventDefault();
  if (id) choose(id);
  else if (control === $("filter")) beginTyping();
  else if (/^[a-z]$/.test(key)) wait(event.key, control);
  else control.click();
}

function onOtherKey(event) {
  const control = controls.get(event.key.toLowerCase());
  if (waiting) {
    const { act } = stopWaiting();
    if (!["Escape", "Backspace"].includes(event.key)) act();
  } else if (event.key === "Enter") {
    if (event.target.closest("a, button:not([role=checkbox])")) return;
    accept();
  } else if (["ArrowLeft", "ArrowRight"].includes(event.key) && view.card) view.move(event.key === "ArrowLeft" ? -1 : 1);
  else if (control?.checkVisibility()) control.click();
  else return;
  event.preventDefault();
}

document.addEventListener("keydown", (event) => {
  if (!progress || event.defaultPrevented || event.altKey || event.isComposing || event.key === "Shift") return;
  if (event.target.closest("dialog, #filter") || openDialogs().length) return;
  const isCharacter = [...event.key].length === 1;
  if (event.ctrlKey || event.metaKey) {
    if (keyOf(event) === "z" && !event.shiftKey && !event.repeat) $("undo").click();
  } else if (event.repeat && event.key !== " " && (isCharacter || ["Enter", "Delete"].includes(event.key))) {
    // A key that is held down would label row after row.
    event.preventDefault();
  } else if (isCharacter) onCharacter(event);
  else onOtherKey(event);
});

// The first click of two has changed what lies under the pointer, so the second is never meant.
let lastClick = null;
document.addEventListener(
  "click",
  (event) => {
    if (!event.detail || !event.isTrusted) return;
    const isNear = lastClick && Math.hypot(event.clientX - lastClick.clientX, event.clientY - lastClick.clientY) < 6;
    const isSecond = isNear && event.timeStamp - lastClick.timeStamp < DOUBLE_CLICK_MS;
    if (!isSecond) lastClick = event;
    else if (event.target.closest("button")) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  true,
);

for (const dialog of document.querySelectorAll("dialog")) {
  dialog.querySelector("[data-close]").onclick = () => dialog.close();
  dialog.addEventListener("close", () => {
    view.settle();
    holdOff();
  });
}
// Clicking leaves the focus on a button, where Enter would press it again rather than accept.
$("show-details").onclick = () => {
  localStorage.setItem("details", document.body.classList.toggle("detailed") ? "on" : "off");
  $("show-details").setAttribute("aria-expanded", localStorage.getItem("details") === "on");
  view.settle();
};
if (localStorage.getItem("details") === "on") $("show-details").click();
$("open-keys").onclick = () => openDialog($("keys"));
$("use-keys").checked = localStorage.getItem("keys") !== "off";
$("use-keys").onchange = () => {
  localStorage.setItem("keys", $("use-keys").checked ? "on" : "off");
  document.body.classList.toggle("keyless", !$("use-keys").checked);
};
$("use-keys").onchange();

async function poll() {
  try {
    if (!progress) await start();
    else if (!document.hidden) await Promise.all([refresh(), fetchSuggestion()]);
  } catch (error) {
    complain(error.message);
  }
}

window.addEventListener("focus", () => progress && catchUp().catch(() => {}));
await start();
if (progress && !progress.ready) openClasses();
for (let waited = 0; !document.body.classList.contains("shut-out"); waited += WAITING_MS) {
  await new Promise((resolve) => setTimeout(resolve, WAITING_MS));
  if (awaitsSuggestion() || $("finish").open || waited % IDLE_MS === 0) await poll();
}
