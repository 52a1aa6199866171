// Draws the row that is being labelled, and keeps track of what Enter would store.

import {
  $, classOf, counted, direction, element, fill, isMultilabel, isolated, keycap, number, openDialogs, percent,
  progress, quiet, rowItem, sentence,
} from "./common.js";

// Up to this many classes have a digit each, and stay in their places. Of more, the likeliest come first.
const NUMBERED = 9;
const LIKELY = 6;
const REASONS = {
  check: "Spot check",
  random: "Drawn at random",
  varied: "Unlike the rows so far",
  rare: "May be in a class with few rows",
  doubtful: "The model is unsure",
};

export let card = null;
// The ids that are highlighted or ticked. Null until there is an answer, a suggestion or a choice.
let marked = null;
// The ticks that the person has set, by row. They outlast a look at another row, and a new class.
export const ticks = new Map();
// Which of the classes that match the typed letters is highlighted.
let cursor = 0;
let handlers = {};

export const connect = (given) => (handlers = given);
export const isTyping = () => Boolean($("filter").value.trim());
export const isReordered = () => progress.classes.length > NUMBERED;

// A digit chooses the class at that place, unless classes are named by numbers: then that is its key.
export function digitKeys() {
  const numberOf = (item) => /^\d+/.exec(item.name)?.[0];
  const numbered = progress.classes.filter(numberOf);
  if (!numbered.length) return new Map(progress.classes.slice(0, NUMBERED).map((item, index) => [String(index + 1), item.id]));
  const isAlone = (item) => numbered.every((other) => other === item || other.name[0] !== item.name[0]);
  return new Map(numbered.filter((item) => numberOf(item).length === 1 && isAlone(item)).map((item) => [item.name[0], item.id]));
}

const words = (text) => text.toLowerCase().normalize("NFKD").replace(/\p{M}/gu, "").split(/[\s_]+/).filter(Boolean);

// The classes in the order in which they show. Typed words match in any order.
function shownClasses() {
  const score = (item) => card.suggestion?.scores[item.id] ?? 0;
  const likeliest = progress.classes.toSorted((a, b) => score(b) - score(a));
  if (!isTyping()) {
    const first = card.suggestion ? likeliest.slice(0, LIKELY) : [];
    const answered = (card.answer?.classes ?? []).map(classOf).filter(Boolean);
    return isReordered() ? [...new Set([...answered, ...first, ...progress.classes])] : progress.classes;
  }
  const typed = words($("filter").value);
  const rank = (item) => {
    const name = words(item.name);
    if (name.join(" ") === typed.join(" ")) return 0;
    if (typed.every((word) => name.some((part) => part.startsWith(word)))) return 1;
    return typed.every((word) => name.join(" ").includes(word)) ? 2 : 3;
  };
  return likeliest.filter((item) => rank(item) < 3).sort((a, b) => rank(a) - rank(b));
}

export const typedClass = () => (isTyping() ? shownClasses()[cursor] : undefined);

// What the main button stores. It is always what is highlighted.
export function highlighted() {
  if (!isTyping()) return marked;
  return typedClass() ? [typedClass().id] : null;
}

function markAgain() {
  const classes = ticks.get(card.row)?.filter(classOf) ?? card.answer?.classes ?? card.suggestion?.classes;
  marked = classes?.every(classOf) && (isMultilabel() || classes.length < 2) ? classes : null;
}

function paragraphs(text) {
  return (text ?? "").split(/(?<=\n)/).filter(Boolean).map((line) => element("span", { dir: direction(line) }, line));
}

export function show(next) {
  card = next;
  $("card").hidden = !card;
  $("done").hidden = Boolean(card);
  drawSimilar();
  if (card) {
    const [first, second] = card.second === null ? ["", ""] : progress.columns;
    $("row").textContent = `Row ${number(card.row)}`;
    $("reason").textContent = card.pass ?? REASONS[card.reason] ?? "";
    $("leave").hidden = !card.opened;
    $("text-name").textContent = first;
    $("second-name").textContent = second;
    $("text").replaceChildren(...paragraphs(card.text));
    $("second").replaceChildren(...paragraphs(card.second));
    $("texts").classList.toggle("long", card.text.length + (card.second ?? "").length > 450);
    $("twins").textContent = card.twins ? `Your answer also goes to ${counted(card.twins, "other row")} with this very text.` : "";
    markAgain();
    draw();
    $("choices").scrollTop = 0;
  }
  scrollTo(0, 0);
  // Letters that were typed ahead are the start of this row's class.
  if (!isTyping()) settle();
}

// Puts the focus where Enter accepts and the arrow keys scroll. A screen reader reads the text.
export function settle() {
  if (openDialogs().length) return;
  const target = card ? $("texts") : $("done");
  target.blur();
  target.focus({ preventScroll: true });
}

export function isInView() {
  const { top, bottom } = $("texts").getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

// A suggestion that comes late is filled in. One that is on show never changes under the hand.
export function complete(fresh) {
  if (fresh.row !== card?.row || card.suggestion || !fresh.suggestion || isTyping()) return false;
  card = { ...card, suggestion: fresh.suggestion, similar: fresh.similar };
  markAgain();
  draw();
  drawSimilar();
  return true;
}

// The classes have changed, so the suggestion is dropped and asked for again.
export function reconsider(answer = card.answer) {
  card = { ...card, answer, suggestion: null };
  markAgain();
  draw();
}

export function toggle(id) {
  const others = (marked ?? []).filter((other) => other !== id);
  marked = marked?.includes(id) ? others : [...others, id];
  ticks.set(card.row, marked);
  draw();
}

export function setFilter(text) {
  if ($("filter").value !== text) $("filter").value = text;
  cursor = 0;
  draw();
}

// The arrow keys move the highlight: among the matches while typing, else among all classes.
export function move(step) {
  const classes = shownClasses();
  const within = (index) => Math.max(0, Math.min(classes.length - 1, index));
  if (isTyping()) cursor = within(cursor + step);
  else if (classes.length && !isMultilabel()) {
    marked = [classes[within(classes.findIndex((item) => item.id === marked?.[0]) + step)].id];
    ticks.set(card.row, marked);
  }
  draw();
  $("choices").querySelector(".cursor, .marked")?.scrollIntoView({ block: "nearest" });
}

export function draw() {
  if (!card) return;
  const focused = document.activeElement?.dataset.class;
  const keys = new Map([...digitKeys()].map(([key, id]) => [id, key]));
  const [typed, lit] = [typedClass(), isMultilabel() ? marked : highlighted()];
  const buttons = shownClasses().map((item) => choice(item, keys.get(item.id), Boolean(lit?.includes(item.id)), item === typed));
  const nothing = isTyping() && !buttons.length && quiet("No class matches. Esc clears the letters.");
  $("choices").replaceChildren(...(nothing ? [nothing] : buttons));
  buttons.find((button) => button.dataset.class === focused)?.focus();
  $("accept").disabled = highlighted() === null;
  $("accept").firstChild.textContent = acceptWord(typed);
  $("clear").hidden = !card.answer;
  $("flag").firstChild.textContent = card.flagged ? "Flagged" : "Flag";
  $("flag").setAttribute("aria-pressed", card.flagged);
  drawNotes();
}

function acceptWord(typed) {
  if (isMultilabel()) return !typed ? "Save" : marked?.includes(typed.id) ? "Untick" : "Tick";
  const is = (classes) => classes && String(classes) === String(highlighted());
  if (!highlighted() || is(card.suggestion?.classes) && !is(card.answer?.classes)) return "Accept";
  return is(card.answer?.classes) ? "Keep" : "Choose";
}

function choice(item, key, isMarked, isCursor) {
  const score = card.suggestion?.scores[item.id];
  const description = item.description && element("span", { class: "description quiet small", dir: "auto" }, item.description);
  return element(
    "button",
    {
      class: ["choice", isMarked && "marked", isCursor && "cursor"].filter(Boolean).join(" "),
      title: item.description || undefined,
      role: isMultilabel() && "checkbox",
      "aria-checked": isMultilabel() && String(isMarked),
      "aria-keyshortcuts": key,
      "data-class": item.id,
      onclick: () => handlers.choose(item.id, isReordered()),
    },
    key && keycap(key),
    element("span", { class: "name" }, isolated(item.name), description),
    score >= 0.05 && element("span", { class: "quiet small", "aria-hidden": "true" }, percent(score)),
  );
}

// The line above the classes, and the details. These also change with the progress.
export function drawNotes() {
  if (!card) return;
  const parts = [];
  const say = (words, classes) => parts.push(quiet(parts.length ? ` · ${words}` : words), element("strong", {}, ...sentence(classes)));
  if (card.answer?.classes) say(card.answer.source === "sheet" ? "The sheet says " : "Your answer: ", card.answer.classes);
  if (card.suggestion) say("Suggested: ", card.suggestion.classes);
  if (isMultilabel() && marked?.length && ticks.has(card.row)) say("Ticked: ", marked);
  fill("suggestion", ...(parts.length ? parts : [quiet(whyNoSuggestion())]));
  const entry = (name, value) => [element("dt", { dir: "auto" }, name), element("dd", { dir: direction(value) }, value)];
  const guidelines = progress.guidelines ? entry("Guidelines", progress.guidelines) : [];
  const entries = [...card.cells.flatMap(([name, value]) => entry(name, value)), ...guidelines];
  fill("details", ...(entries.length ? entries : entry("Guidelines", "None yet. Write them under Classes.")));
}

function whyNoSuggestion() {
  if (!progress.ready) return "Name your classes to get suggestions.";
  if (card.blind) return "No suggestion here: your own answer measures the model.";
  if (progress.model.status === "failed") return "No suggestions: the model did not load.";
  return "A suggestion is on its way. You need not wait for it.";
}

function drawSimilar() {
  const lines = card?.similar ?? [];
  $("similar-rows").hidden = !lines.length;
  $("similar").replaceChildren(...lines.map((line) => rowItem(line, () => handlers.look(line.row))));
}
