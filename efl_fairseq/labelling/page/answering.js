// The loop: an answer is stored, and only then does the next row show.

import {
  $, actions, attempt, closeDialogs, complain, get, isMultilabel, number, onProgress, post, progress, refresh, remember,
  sentence,
} from "./common.js";
import * as view from "./card.js";

// Nobody reads a text in this time, so an answer within it is the second half of a double press.
const UNSEEN_MS = 350;

// Rows that the person asked for, which come before the model's choice. Each has its `row`, and may
// have the name of the `pass` that it is part of, or be a spot `check` that was undone.
let queue = [];
// Keys that are pressed while a request is under way would answer a text that nobody has seen.
let busy = false;
// When the text came on show, and when the highlight or the classes' places last changed.
let shownAt = 0;
let changedAt = 0;
let readyTimer = null;

export const say = (...parts) => $("saved").replaceChildren(...parts);

export function holdOff() {
  changedAt = performance.now();
  $("card").setAttribute("aria-busy", "true");
  clearTimeout(readyTimer);
  readyTimer = setTimeout(() => busy || $("card").removeAttribute("aria-busy"), UNSEEN_MS + 5);
}

// `byPlace` is for an answer that goes by what is highlighted or where it lies, and not by a name.
function isUnseen(byPlace) {
  if (!view.card || busy) return true;
  if (!view.isInView()) scrollTo(0, 0);
  else if (performance.now() - (byPlace ? changedAt : shownAt) >= UNSEEN_MS) return false;
  say("That came too soon after the text, so it was not stored.");
  return true;
}

async function alone(work) {
  if (busy) return;
  busy = true;
  $("card").setAttribute("aria-busy", "true");
  await attempt(work);
  busy = false;
  holdOff();
}

async function nextCard() {
  for (; queue.length; queue.shift()) {
    const { row, pass, check = false, unlabelledOnly } = queue[0];
    const card = await get(`rows/${row}`, { check });
    if (!(unlabelledOnly && card.answer?.classes)) return { ...card, opened: true, pass: pass && `${pass}: ${number(queue.length)} left` };
  }
  return get("next", { only_checks: $("only-checks").checked });
}

async function advance() {
  const card = await nextCard();
  await refresh();
  view.show(card);
  shownAt = performance.now();
}

export const start = () => alone(advance);

function putFirst(entry) {
  const waiting = queue.find((other) => other.row === entry.row);
  queue = [{ pass: waiting?.pass, ...entry }, ...queue.filter((other) => other !== waiting)];
}

// Opens one row, and then goes on from where the person was.
export function look(row) {
  closeDialogs();
  return alone(() => {
    putFirst({ row });
    return advance();
  });
}

export function goThrough(entries) {
  closeDialogs();
  return alone(() => {
    queue = entries;
    return advance();
  });
}

function answer(classes, { byPlace = false, source = view.card?.blind ? "blind" : "suggested" } = {}) {
  if (isUnseen(byPlace)) return;
  view.setFilter("");
  view.settle();
  return alone(async () => {
    const { row, answer: earlier, reason, opened, suggestion } = view.card;
    const shown = opened ? null : suggestion?.classes;
    let action;
    try {
      ({ action } = await post("answers", { row, classes, source, shown, replaces: earlier?.id ?? null }));
    } catch (error) {
      if (error.status !== 409) throw error;
      putFirst({ row });
      await advance();
      return complain(`${error.message} Keep that answer, or choose again.`);
    }
    const entry = { row, pass: queue[0]?.pass, check: reason === "check" };
    const request = action === null ? null : ["undo", { action, row }];
    remember({ what: `the answer for row ${number(row)}`, request, entry, ticks: isMultilabel() ? classes : null });
    view.ticks.delete(row);
    const wasLast = queue.shift()?.pass && !queue.length;
    await advance();
    const stored = source === "cleared" ? ["no answer"] : sentence(classes ?? earlier?.classes ?? null);
    say(`Row ${number(row)} saved: `, ...stored, wasLast ? ". That was the last row of the list." : "");
  });
}

export function choose(id, byPlace = false) {
  if (!isMultilabel()) return answer([id], { byPlace });
  if (!view.card || busy) return;
  view.toggle(id);
  view.setFilter("");
}

export function accept() {
  if (!view.card) return;
  if (view.typedClass()) choose(view.typedClass().id);
  else if (view.highlighted()) answer(view.highlighted(), { byPlace: true });
  else if (!busy) say("Nothing is chosen yet. Press a class's key, or type its name.");
}

// Takes back this tab's last action. One that another tab has overtaken is dropped, with a message.
export function undo() {
  return alone(async () => {
    const last = actions.at(-1);
    if (!last) return;
    try {
      if (last.request) await post(...last.request);
      actions.pop();
    } catch (error) {
      if (error.status < 500) actions.pop();
      throw error;
    } finally {
      $("undo").disabled = !actions.length;
    }
    if (last.entry) putFirst(last.entry);
    if (last.ticks) view.ticks.set(last.entry.row, last.ticks);
    await (last.entry || !view.card ? advance() : refresh());
    view.settle();
    say(`Undid ${last.what}.`);
  });
}

function flag() {
  return alone(async () => {
    const { row, flagged } = view.card;
    await post("flags", { row, flagged: !flagged });
    const entry = { row, check: view.card.reason === "check" };
    remember({ what: `the change to the flag on row ${number(row)}`, request: ["flags", { row, flagged }], entry });
    view.card.flagged = !flagged;
    view.draw();
    view.settle();
    say(flagged ? `Row ${number(row)} has no flag now.` : `Row ${number(row)} is flagged. History lists the flagged rows.`);
    await refresh();
  });
}

const reread = (card) => get(`rows/${card.row}`, { check: card.reason === "check" });

// The row on show may have been answered meanwhile: in another tab, among many, or by the sheet.
export async function catchUp() {
  const shown = view.card;
  if (busy) return;
  const fresh = shown && (await reread(shown));
  if (busy || view.card?.row !== shown?.row) return;
  if (!shown || fresh.answer?.id !== shown.answer?.id) await start();
  else if (String(fresh.answer?.classes) !== String(shown.answer?.classes)) view.reconsider(fresh.answer);
}

export const awaitsSuggestion = () =>
  view.card && !view.card.suggestion && !view.card.blind && progress.ready && progress.model.status !== "failed";

export async function fetchSuggestion() {
  if (busy || !awaitsSuggestion()) return;
  const fresh = await reread(view.card);
  if (!busy && view.complete(fresh)) holdOff();
}

onProgress((before) => {
  const outline = ({ kind, classes }) => JSON.stringify([kind, classes.map((c) => [c.id, c.name, c.description])]);
  if (before && view.card && outline(before) !== outline(progress)) {
    view.reconsider();
    holdOff();
    catchUp().catch(() => {});
  }
  view.drawNotes();
});

view.connect({ choose, look });
$("accept").onclick = accept;
$("none").onclick = () => answer([]);
$("skip").onclick = () => answer(null);
$("clear").onclick = () => answer(null, { source: "cleared" });
$("flag").onclick = flag;
$("undo").onclick = undo;
$("undo").disabled = !actions.length;
$("leave").onclick = () => goThrough([]);
$("only-checks").onchange = () => (queue.length ? view.settle() : start());
$("filter").oninput = () => view.setFilter($("filter").value);
$("filter").onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1, ArrowRight: 1, ArrowLeft: -1 }[event.key];
  if (event.isComposing || !(step || ["Enter", "Escape"].includes(event.key))) return;
  event.preventDefault();
  if (step) view.move(step);
  else if (event.key === "Enter" && !event.repeat) accept();
  else if (event.key === "Escape") {
    view.setFilter("");
    view.settle();
  }
};
