// The dialog that adds, renames, describes, merges and removes classes, and holds the guidelines.

import {
  $, actions, classOf, complain, counted, element, fill, isMultilabel, isolated, link, onProgress, openDialog, post,
  progress, refresh, remember,
} from "./common.js";
import { catchUp, undo } from "./answering.js";

const REFUSAL_MS = 3000;
// Whoever has labelled this many rows has seen the offer of a column, and does not want it.
const OFFERED_UNTIL = 10;
const dialog = $("classes");
const { name: newName, description: newDescription } = $("new-class").elements;
// Changes go one after another: leaving a field and pressing a button come almost together.
let pending = Promise.resolve();
let refusedAt = 0;
// The class that was just added by its name alone, which the next line may describe.
let undescribed = null;

function note(...parts) {
  $("classes-note").replaceChildren(...parts);
}

// Sends a change. `inverse` makes the request that takes it back, from the reply.
function change(what, [path, body], inverse) {
  // A refusal stays in sight for long enough to be read, however fast the next changes come.
  if (performance.now() - refusedAt > REFUSAL_MS) complain("");
  pending = pending.then(async () => {
    try {
      const reply = await post(typeof path === "string" ? path : await path(), body);
      const action = { what, request: inverse(reply) };
      remember(action);
      note(`Saved ${what}. `, link(() => actions.at(-1) === action && undo().then(() => note(`Undid ${what}.`)), "Undo"));
      await refresh();
      return reply ?? {};
    } catch (error) {
      refusedAt = performance.now();
      note();
      complain(`Not saved: ${what}. ${error.message}`);
      return null;
    }
  });
  return pending;
}

// Sends only the field that was edited, since another tab may have changed the other.
async function edit(id, field, input) {
  const { name, [field]: old } = classOf(id) ?? {};
  const what = field === "name" ? `the name “${input.value}” for “${name}”` : `the description of “${name}”`;
  input.dataset.sending = "true";
  await change(what, [`classes/${id}`, { [field]: input.value }], () => [`classes/${id}`, { [field]: old }]);
  delete input.dataset.sending;
  delete input.dataset.edited;
  draw();
}

function line(id) {
  const input = (field, placeholder) =>
    element("input", {
      name: field,
      dir: "auto",
      placeholder,
      autocomplete: "off",
      oninput: (event) => (event.target.dataset.edited = "true"),
      onchange: (event) => edit(id, field, event.target),
    });
  const onclick = () => (classOf(id).count ? askToMerge(id) : remove(id));
  const description = input("description", "A sentence that is true of its texts");
  return element("li", { class: "class", "data-id": id }, input("name"), description, element("button", { class: "plain", onclick }));
}

// Each field shows what is stored, unless the person is editing it.
function draw() {
  const list = $("class-list");
  const lines = new Map([...list.children].map((item) => [Number(item.dataset.id), item]));
  for (const [id, item] of lines) if (!classOf(id)) item.remove();
  progress.classes.forEach((item, index) => {
    if (!lines.has(item.id)) list.insertBefore(line(item.id), list.children[index] ?? null);
    const [name, description, button] = list.children[index].children;
    for (const input of [name, description]) {
      if (!input.dataset.edited && !input.dataset.sending && input.value !== item[input.name]) input.value = item[input.name];
    }
    name.ariaLabel = `Name of ${item.name}`;
    description.ariaLabel = `Description of ${item.name}`;
    button.textContent = item.count ? "Merge…" : "Remove";
    button.ariaLabel = `${button.textContent} ${item.name}`;
    button.disabled = item.count > 0 && progress.classes.length < 2;
  });
  $("several").checked = isMultilabel();
  if (!$("guidelines").dataset.edited) $("guidelines").value = progress.guidelines;
}

function remove(id) {
  newName.focus();
  change(`the removal of “${classOf(id).name}”`, [`classes/${id}/remove`], () => [`classes/${id}/restore`]);
}

async function askToMerge(id) {
  await pending;
  const item = classOf(id);
  const others = progress.classes.filter((other) => other !== item);
  $("merge-what").replaceChildren(`Move the ${counted(item.count, "row")} of `, element("strong", {}, isolated(item.name)), " into:");
  const options = others.map((other) => element("option", { value: other.id }, other.name));
  $("merge-into").replaceChildren(element("option", { value: "" }, "Choose a class"), ...options);
  $("merge-form").onsubmit = async (event) => {
    event.preventDefault();
    const request = [`classes/${id}/merge`, { into: Number($("merge-into").value) }];
    if (await change(`the merge of “${item.name}”`, request, () => [`classes/${id}/restore`])) $("merge").close();
  };
  openDialog($("merge"));
  $("merge-into").focus();
}

// After a name and Enter, people type either its description or the next name. The hint under the
// field says which of the two Enter will take the line for.
function isDescription() {
  const text = newName.value.trim();
  const segments = new Intl.Segmenter("en", { granularity: "word" }).segment(text);
  const words = [...segments].filter((segment) => segment.isWordLike).length;
  // Someone who has given two names in a row is likely to go on with names.
  const isSentence = /[.!?。！？؟]$/.test(text) || words >= (undescribed?.isInList ? 5 : 3);
  return Boolean(undescribed) && !newDescription.value && isSentence;
}

function drawHint() {
  $("new-class").classList.toggle("describing", isDescription());
  const name = undescribed && isolated(`“${undescribed.name}”`);
  if (isDescription()) fill("new-hint", "Enter saves this as the description of ", name, ". Add makes it a class.");
  else if (newName.value.trim()) fill("new-hint", "Enter adds this class.");
  else if (undescribed) fill("new-hint", "Now type a sentence that describes ", name, ", or the next name.");
  else fill("new-hint", progress.ready ? "" : isMultilabel() ? "Add a class to start." : "Add two classes or more to start.");
}

// The fields are emptied at once, so that the letters of the next line are not lost.
async function submit(mayDescribe) {
  const [name, description, last] = [newName.value.trim(), newDescription.value.trim(), undescribed];
  if (!name) return newName.focus();
  let saved;
  if (mayDescribe && isDescription()) {
    let path;
    const findPath = async () => (path = `classes/${(await last.added)?.id ?? 0}`);
    saved = change(`the description of “${last.name}”`, [findPath, { description: name }], () => [path, { description: "" }]);
    undescribed = null;
  } else {
    saved = change(`the class “${name}”`, ["classes", { name, description }], ({ id }) => [`classes/${id}/remove`]);
    undescribed = description ? null : { name, added: saved, isInList: Boolean(last) };
  }
  $("new-class").reset();
  newName.focus();
  drawHint();
  if (await saved) $("new-hint").scrollIntoView({ block: "nearest" });
  else if (!newName.value && !newDescription.value) {
    [newName.value, newDescription.value, undescribed] = [name, description, last];
  }
  drawHint();
}

export function openClasses() {
  $("samples").hidden = progress.labelled > 0;
  $("sample-list").replaceChildren(...progress.samples.map((text) => element("li", { dir: "auto" }, text)));
  $("guidelines").parentNode.open = Boolean(progress.guidelines);
  undescribed = null;
  openDialog(dialog);
  note();
  draw();
  drawHint();
  newName.focus();
}

async function takeLabels(column) {
  await change(`the labels under “${column}”`, ["label-column", { column }], () => ["label-column", { column: null }]);
  await catchUp();
}

// A column such as Team may hold labels or anything else, so the person is asked.
function offer() {
  const buttons = progress.possible_labels.slice(0, 5).map((column) => element("button", { class: "small", onclick: () => takeLabels(column) }, isolated(`Use ${column}`)));
  return buttons.length && progress.labelled < OFFERED_UNTIL ? ["Does a column of the sheet hold labels already?", ...buttons] : [];
}

onProgress(() => {
  if (dialog.open) draw();
  fill("offer", ...offer());
  fill("classes-offer", ...offer());
});
$("open-classes").onclick = openClasses;
$("new-class").oninput = drawHint;
$("new-class").onsubmit = (event) => event.preventDefault();
$("new-class").onkeydown = (event) => {
  if (event.key !== "Enter" || event.isComposing || event.target.tagName !== "INPUT") return;
  event.preventDefault();
  submit(true);
};
$("add-class").onclick = () => submit(false);
$("several").onchange = async () => {
  const [kind, old] = [$("several").checked ? "multilabel" : "classification", progress.kind];
  await change($("several").checked ? "several classes a text" : "one class a text", ["kind", { kind }], () => ["kind", { kind: old }]);
  draw();
};
$("guidelines").oninput = () => ($("guidelines").dataset.edited = "true");
$("guidelines").onchange = async () => {
  const [text, old] = [$("guidelines").value, progress.guidelines];
  const saved = await change("the guidelines", ["guidelines", { text }], () => ["guidelines", { text: old }]);
  if (saved && $("guidelines").value === text) delete $("guidelines").dataset.edited;
};
// A class that was typed but not added is not thrown away, and a refusal stays in sight.
$("classes-done").onclick = async () => {
  const before = refusedAt;
  await Promise.all([newName.value.trim() && submit(true), pending]);
  if (refusedAt === before) dialog.close();
};
