// Finishing: the dialog that trains a model, reviews its labels and writes the files, and its notice.

import {
  $, address, attempt, complain, counted, element, fill, get, isMultilabel, isolated, link, number, onProgress, openDialog,
  percent, post, progress, refresh, rowItem,
} from "./common.js";
import { look } from "./answering.js";
import { basis, openAccuracy, rangeText } from "./accuracy.js";
import { openRows } from "./lists.js";

const DOUBTFUL_SHOWN = 3;
const WORKING = { training: "Training the model", scoring: "Labelling the other rows", writing: "Writing the files" };
const dialog = $("finish");
const form = $("finish-form");
// What the person has set in the review. The server fills in the rest.
let rule = {};
// The rule of the counts that are on show, which is the one that is written.
let reviewed = null;
let reviews = 0;
let wantsAnother = false;

function timeLeft(seconds) {
  if (seconds === null) return "";
  if (seconds < 90) return ", about a minute left or less";
  return `, about ${seconds < 5400 ? counted(Math.round(seconds / 60), "minute") : counted(Math.round(seconds / 3600), "hour")} left`;
}

// Says how many rows the model leaves without a label, and why. `rows` may make a count a link.
function blankSentence({ unsure, outside, threshold }, verb, rows) {
  const reasons = [
    [unsure, "unsure", ` where it is less than ${percent(threshold)} sure`],
    [outside, "outside", isMultilabel() ? ` where no class reaches ${percent(threshold)}` : " where no class fits"],
  ].filter(([count]) => count);
  const strong = (words) => element("strong", {}, words);
  if (!reasons.length) return [`The model ${verb} no row blank.`];
  const [[count, of, why], second] = reasons;
  if (!second) return [`The model ${verb} `, strong(rows(counted(count, "row"), of)), ` blank,${why}.`];
  const each = [rows(number(count), of), why, ", and ", rows(number(second[0]), second[1]), second[2]];
  return [`The model ${verb} `, strong(counted(unsure + outside, "row")), " blank: ", ...each, "."];
}

function countRow(item, count) {
  const open = () => openRows(`The model says ${item.name}`, { of: "guessed", classes: [item.id], ...reviewed });
  const cells = [number(item.count), count ? link(open, number(count)) : "0"].map((cell) => element("td", {}, cell));
  return element("tr", {}, element("th", { scope: "row" }, isolated(item.name)), ...cells);
}

async function drawReview() {
  const turn = ++reviews;
  $("finish-write").disabled = true;
  const [review, doubtful] = await Promise.all([get("finish/review", rule), get("list", { of: "doubtful", ...rule })]);
  if (turn !== reviews) return;
  reviewed = { threshold: review.threshold, fill: review.fill };
  const range = rangeText() && !progress.job?.outdated ? ["It is likely right on ", element("strong", {}, rangeText()), ` of new texts. ${basis()} `] : [];
  $("review-summary").replaceChildren(`The model has read the ${counted(review.rows, "row")} that you did not label. `, ...range, link(openAccuracy, "Accuracy by class"));
  $("review-counts").replaceChildren(...progress.classes.map((item) => countRow(item, review.counts[item.id])));
  $("threshold-words").textContent = isMultilabel() ? "Give a class when the model is at least" : "Give a label when the model is at least";
  if (document.activeElement !== $("threshold")) $("threshold").value = Math.round(100 * review.threshold);
  $("fill-option").hidden = !review.classless;
  $("fill").checked = review.fill;
  $("fill-words").textContent = `Give the likeliest class to the ${counted(review.classless, "row")} that would have none`;
  const rows = (words, of) => link(() => openRows("Rows that stay blank", { of, ...reviewed }), words);
  const yours = progress.none ? ` You put ${counted(progress.none, "row")} in no class.` : "";
  $("review-blank").replaceChildren(...blankSentence(review, "leaves", rows), yours);
  const all = link(() => openRows("Doubtful rows", { of: "doubtful", ...reviewed }), counted(review.doubtful, "row"));
  $("review-doubtful").replaceChildren(...(review.doubtful ? ["It is in doubt about ", all, " that it labels. You can label them yourself first."] : []));
  $("doubtful-rows").replaceChildren(...doubtful.rows.slice(0, DOUBTFUL_SHOWN).map((line) => rowItem(line, () => look(line.row))));
  $("finish-write").disabled = false;
}

const download = () => element("a", { href: address("finish/sheet"), download: "" }, "Download the labelled sheet");

function drawFiles({ model, sheet, serve, blank, remarks, outdated }) {
  const outcome = outdated ? "These files are older than your answers. Train again for new ones." : "Finished.";
  $("finish-outcome").textContent = model || sheet ? outcome : "The files that were written have been moved or deleted.";
  $("finish-outcome").classList.toggle("warning", outdated);
  const entry = ([name, value]) => (value ? [element("dt", {}, name), element("dd", {}, element("code", {}, value))] : []);
  fill("finish-files", ...[["Model", model], ["Labelled sheet", sheet], ["To serve the model", serve]].flatMap(entry));
  fill("finish-blank", ...blankSentence(blank, "left", (words) => words));
  fill("finish-remarks", ...remarks.map((remark) => element("li", {}, remark)));
  fill("download", sheet && download());
}

// Beside the card, for whoever has closed the dialog or has started efl label again.
function drawNotice({ job, files }) {
  const open = (words) => link(openFinish, words);
  let parts = [];
  if (WORKING[job?.stage]) parts = [`${WORKING[job.stage]}${job.total ? `: ${number(job.done)} of ${number(job.total)}` : ""}…`];
  else if (job?.message) parts = ["Finishing failed. ", open("See why")];
  else if (job?.stage === "review") parts = ["The model is trained. ", open("Review and write the files")];
  else if (files?.outdated) parts = ["The files that were written are older than your answers. ", open("Finish again")];
  else if (files?.sheet) parts = [open("The files"), " are written. ", download()];
  fill("finish-notice", ...parts);
}

function draw(before) {
  const { job, files } = progress;
  const [isWorking, isReview] = [Boolean(WORKING[job?.stage]), job?.stage === "review"];
  $("finish-running").hidden = !isWorking;
  $("finish-review").hidden = !isReview;
  $("finish-result").hidden = isWorking || isReview || !files;
  const isDone = Boolean(files?.sheet && files.model && !files.outdated && !job && !wantsAnother);
  form.hidden = isWorking || isReview || isDone;
  $("finish-again").hidden = !isDone;
  dialog.classList.toggle("narrow", !isReview);
  const rest = progress.rows - progress.labelled;
  $("finish-plan").textContent =
    `${job?.stage === "stopped" ? "Stopped, and nothing was written. " : ""}A model is trained on ${counted(progress.labelled - progress.unread, "labelled row")}` +
    `${rest ? `, and labels the other ${number(rest)}` : ""}. You see the result before anything is written.`;
  if (files) drawFiles(files);
  if (isWorking) {
    fill("finish-stage", job.stopping ? "Stopping…" : `${WORKING[job.stage]}. You can close this and go on.`);
    $("finish-count").textContent = job.total ? `${number(job.done)} of ${number(job.total)}${timeLeft(job.seconds_left)}` : "";
    if (job.total) $("finish-bar").value = job.done / job.total;
    else $("finish-bar").removeAttribute("value");
  }
  if (isReview) {
    $("review-outdated").hidden = !job.outdated;
    fill("review-remarks", ...job.remarks.map((remark) => element("li", {}, remark)));
  }
  const outline = (some) => JSON.stringify([some?.job?.stage, some?.job?.message, some?.files?.sheet, some?.labelled]);
  if (outline(before) === outline(progress)) return;
  if (isReview) attempt(drawReview).then(() => job.message && complain(job.message));
  else if (job?.message) complain(job.message);
  // The focus never lands on Stop or on Write, where a second Enter would press them unread.
  if (isWorking || isReview) $("finish-title").focus();
  else (isDone ? $("download").firstChild : $("finish-start")).focus();
}

const send = (path, body) =>
  attempt(async () => {
    await post(`finish/${path}`, body);
    await refresh();
  });

function train() {
  wantsAnother = false;
  send("train", { recipe: form.elements.recipe.value });
}

function openFinish() {
  form.elements.recipe.value ||= progress.recipe;
  openDialog(dialog);
  draw(null);
}

onProgress((before) => {
  drawNotice(progress);
  if (before && before.kind !== progress.kind) rule = {};
  if (dialog.open) draw(before);
});
$("open-finish").onclick = openFinish;
form.onsubmit = (event) => {
  event.preventDefault();
  train();
};
$("finish-again").onclick = () => {
  wantsAnother = true;
  draw(null);
};
$("train-again").onclick = train;
$("finish-stop").onclick = () => send("stop");
$("finish-discard").onclick = () => send("stop");
$("finish-write").onclick = () => send("write", reviewed);
$("threshold").oninput = () => {
  rule.threshold = Math.max(0, Math.min(100, Number($("threshold").value))) / 100;
  attempt(drawReview);
};
$("fill").onchange = () => {
  rule.fill = $("fill").checked;
  attempt(drawReview);
};
