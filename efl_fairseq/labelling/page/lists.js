// The dialogs that list rows: search, history, the rows behind a figure, and the sure rows.

import {
  $, attempt, counted, element, excerpt, get, number, onProgress, openDialog, post, progress, refresh, remember,
  rowItem, tags,
} from "./common.js";
import { card } from "./card.js";
import { catchUp, goThrough, look, say } from "./answering.js";

// A list that comes in pages. It is read anew whenever it opens, and keeps its place.
class List {
  constructor(dialog) {
    const part = (name) => dialog.querySelector(`.${name}`);
    Object.assign(this, { dialog, rows: part("rows"), note: part("note"), more: part("more"), turn: 0, place: 0 });
    this.more.onclick = () => attempt(() => this.#load(this.rows.children.length + 1).then((first) => this.focus(first)));
    dialog.addEventListener("keydown", (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      const stops = [...dialog.querySelectorAll("[type=search], .rows button, .more:not([hidden])")];
      if (!step || !stops.includes(event.target)) return;
      event.preventDefault();
      stops[stops.indexOf(event.target) + step]?.focus();
    });
  }

  // `pass` names the way through the rows from the one that is opened. Without it, that row opens alone.
  async show(selection, pass, describe) {
    Object.assign(this, { selection, pass, describe, place: 0 });
    this.rows.replaceChildren();
    await this.#load(1);
  }

  async reopen() {
    const count = Math.max(1, this.rows.children.length);
    this.rows.replaceChildren();
    await this.#load(count);
    const index = [...this.rows.children].findIndex((item) => Number(item.firstChild.dataset.row) === card?.row);
    this.place = Math.min(index < 0 || !card.opened ? this.place : index, this.rows.children.length - 1);
    this.rows.children[this.place]?.scrollIntoView({ block: "center" });
  }

  focus(index = this.place) {
    this.rows.children[index]?.firstChild.focus();
  }

  // Loads pages until `count` rows show, and returns where the new ones start.
  async #load(count) {
    const [turn, first] = [++this.turn, this.rows.children.length];
    this.more.hidden = true;
    this.note.textContent = "Looking…";
    for (let page = null; !page || (page.rows.length && this.rows.children.length < Math.min(count, page.total)); ) {
      const offset = this.rows.children.length;
      page = await this.#fetch(offset).finally(() => turn === this.turn && (this.note.textContent = ""));
      if (turn !== this.turn) break;
      const loaded = page;
      this.rows.append(...page.rows.map((line, index) => rowItem(line, () => this.#open(loaded, offset, index), page.terms)));
      this.more.hidden = this.rows.children.length >= page.total;
      this.note.textContent = this.describe(page.total);
    }
    return first;
  }

  #fetch(offset) {
    const { classes = [], ...rest } = this.selection;
    return get("list", [...Object.entries({ ...rest, offset }), ...classes.map((id) => ["classes", id])]);
  }

  #open(page, offset, index) {
    this.place = offset + index;
    const [row, ...later] = page.numbers.slice(index);
    if (!this.pass) return look(row);
    // A search is for finding rows to label. The other lists are for checking.
    const unlabelledOnly = "query" in this.selection;
    const passedOver = new Set(unlabelledOnly ? page.labelled : []);
    const entries = later.filter((other) => !passedOver.has(other)).map((other) => ({ row: other, pass: this.pass, unlabelledOnly }));
    goThrough([{ row, pass: this.pass }, ...entries]);
  }
}

const found = new List($("search"));
const form = $("search-form");

function search() {
  const [query, of] = [form.elements.query.value.trim(), form.elements.by.value];
  const describe = (total) => {
    if (!total) return "No row has all of these words. Try fewer, or search by meaning.";
    const among = total < progress.rows ? `the ${counted(total, "text")} read so far` : "all texts";
    return `${of === "word" ? counted(total, "row") : `The nearest first, among ${among}`}. Open one to label from there on.`;
  };
  if (query) attempt(() => found.show({ of, query }, "From your search", describe));
}

$("open-search").onclick = () => {
  openDialog($("search"));
  form.elements.query.focus();
  form.elements.query.select();
  if (found.selection) attempt(() => found.reopen());
};
form.onsubmit = (event) => {
  event.preventDefault();
  search();
};
for (const radio of form.elements.by) radio.onchange = search;
// The browser would spend the first Escape on emptying the field.
form.onkeydown = (event) => {
  if (event.key !== "Escape" || event.isComposing) return;
  event.preventDefault();
  $("search").close();
};

const past = new List($("history"));

function showHistory() {
  const [of, id] = $("history-of").value.split(" ");
  const pass = of !== "all" && $("history-of").selectedOptions[0].dataset.name;
  const describe = (total) => (total ? `${counted(total, "row")}. Open one to ${pass ? "go through them from there" : "change it"}.` : "Nothing here yet.");
  return past.show({ of, classes: id ? [id] : [] }, pass, describe);
}

export async function openHistory(wanted = $("history-of").value) {
  const before = $("history-of").value;
  const option = (value, name, count) => element("option", { value, "data-name": name }, `${name} (${number(count)})`);
  $("history-of").replaceChildren(
    option("all", "All answers", progress.labelled + progress.skipped),
    option("skipped", "Skipped", progress.skipped),
    option("flagged", "Flagged", progress.flagged),
    option("none", "None of these", progress.none),
    ...progress.classes.map((item) => option(`class ${item.id}`, item.name, item.count)),
  );
  $("history-of").value = wanted;
  $("history-of").value ||= "all";
  openDialog($("history"));
  await attempt(() => ($("history-of").value === before ? past.reopen() : showHistory()));
  past.focus();
}

$("open-history").onclick = () => openHistory();
$("history-of").onchange = () => attempt(showHistory);
$("open-skipped").onclick = () => openHistory("skipped");

const behind = new List($("behind"));

// Lists the rows behind a figure, on top of the dialog that shows the figure.
export async function openRows(title, selection) {
  $("behind-title").textContent = title;
  openDialog($("behind"));
  await attempt(() => behind.show(selection, title, (total) => `${counted(total, "row")}. Open one to go through them from there.`));
  behind.focus();
}

// The rows that the model is surest of, sorted by class, to be read and accepted together.
let sure = [];
const ticked = () => sure.filter((_, index) => $("sure-rows").children[index].querySelector("input").checked);

function countSure() {
  $("sure-accept").disabled = !ticked().length;
  $("sure-accept").textContent = `Accept ${counted(ticked().length, "row")}`;
}

$("open-sure").onclick = () => {
  sure = [];
  $("sure-rows").replaceChildren();
  $("sure-note").textContent = "Looking…";
  countSure();
  openDialog($("sure"));
  attempt(async () => {
    sure = (await get("list", { of: "sure" })).rows;
    const box = () => element("input", { type: "checkbox", checked: "", onchange: countSure });
    const item = (line) => element("label", {}, box(), excerpt(line.excerpt), element("span", { class: "tags" }, ...tags(line.guess)));
    $("sure-rows").replaceChildren(...sure.map((line) => element("li", {}, item(line))));
    $("sure-note").textContent = sure.length
      ? "Read them, and untick any that are wrong. Those stay unlabelled."
      : "The model is not sure of any row yet. Label some more first.";
    countSure();
    $("sure-rows").querySelector("input")?.focus();
  });
};
$("sure-accept").onclick = () =>
  attempt(async () => {
    const lines = ticked();
    $("sure-accept").disabled = true;
    const { action, row } = await post("answers/many", Object.fromEntries(lines.map((line) => [line.row, line.guess]))).finally(countSure);
    if (action) remember({ what: `accepting ${counted(lines.length, "row")}`, request: ["undo", { action, row }] });
    $("sure").close();
    say(`Accepted ${counted(lines.length, "row")}.`);
    await refresh();
    await catchUp();
  });

onProgress(() => {
  $("open-skipped").hidden = !progress.skipped;
  $("open-skipped").textContent = `Go through the ${counted(progress.skipped, "skipped row")}`;
});
