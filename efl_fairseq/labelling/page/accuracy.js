// The accuracy in words, and its dialog: the learning curve, each class, and where the model errs.

import {
  $, attempt, classOf, counted, element, fill, get, isMultilabel, isolated, link, number, openDialog, percent, progress,
  quiet, refresh,
} from "./common.js";
import { openRows } from "./lists.js";

// Rounded outwards, as efl train does.
export function rangeText() {
  const { low, high } = progress.accuracy;
  return low === undefined ? null : `${Math.floor(100 * low)} to ${Math.ceil(100 * high)}%`;
}

// Says what the range rests on, and what it leaves out.
export function basis() {
  const { rows, needs, checks, from_sheet: fromSheet, skipped, suggested, classless } = progress.accuracy;
  const left = [
    suggested && `${counted(suggested, "answer")} given with a suggestion`,
    skipped && counted(skipped, "skipped check"),
    classless && `${counted(classless, "row")} in no class`,
  ].filter(Boolean);
  const leftOut = left.length ? ` Leaves out ${left.join(" and ")}.` : "";
  if (!rangeText()) {
    if (checks >= needs || fromSheet) return `It needs ${needs} spot checks or labels from the sheet that the model has read.${leftOut}`;
    return `It needs ${counted(needs - Math.max(rows, checks), "more spot check")}. Every fourth row is one.`;
  }
  const what = !fromSheet ? counted(rows, "spot check") : checks ? `${counted(rows, "row")}: spot checks and the sheet's labels` : `${number(rows)} of the sheet's labels`;
  return `${isMultilabel() ? "Rows with every class right. " : ""}From ${what}.${leftOut}`;
}

const shape = (tag, ...rest) => element(document.createElementNS("http://www.w3.org/2000/svg", tag), ...rest);

// The curve's points, and a dashed line to where twice the rows are expected to lead.
function plot({ points, gain }) {
  const last = points.at(-1);
  const hoped = { rows: 2 * last.rows, accuracy: Math.min(1, last.accuracy + gain) };
  const all = [...points, hoped];
  const floor = Math.max(0, Math.floor(Math.min(...all.map((point) => point.accuracy)) * 5 - 0.25) / 5);
  const x = (rows) => 48 + (620 * Math.log(rows / points[0].rows)) / Math.log(hoped.rows / points[0].rows);
  const y = (accuracy) => 138 - (128 * (accuracy - floor)) / (1 - floor);
  const line = (kind, some) => shape("polyline", { class: kind, points: some.map((point) => `${x(point.rows)},${y(point.accuracy)}`).join(" ") });
  const level = (accuracy) => [
    shape("line", { class: "grid", x1: 40, x2: 680, y1: y(accuracy), y2: y(accuracy) }),
    shape("text", { x: 34, y: y(accuracy) + 4, "text-anchor": "end" }, percent(accuracy)),
  ];
  const dot = (point) => [
    shape("circle", { class: point === hoped ? "hoped" : "", cx: x(point.rows), cy: y(point.accuracy), r: 4 }, shape("title", {}, percent(point.accuracy))),
    shape("text", { x: x(point.rows), y: 156, "text-anchor": "middle" }, number(Math.round(point.rows))),
  ];
  const spoken = points.map((point) => `${percent(point.accuracy)} with ${counted(Math.round(point.rows), "row")}`).join(", ");
  return shape(
    "svg",
    { viewBox: "0 0 700 178", role: "img", "aria-label": `Accuracy by labelled rows: ${spoken}` },
    ...[floor, (1 + floor) / 2, 1].flatMap(level),
    line("", points),
    line("hoped", [last, hoped]),
    ...all.flatMap(dot),
    shape("text", { x: 358, y: 175, "text-anchor": "middle" }, "Labelled rows. The dashed line is a forecast."),
  );
}

function classRow(item, recall) {
  const cell = (...children) => element("td", {}, ...children);
  const missed = recall ? Math.round(recall.rows * (1 - recall.recall)) : 0;
  return element(
    "tr",
    {},
    element("th", { scope: "row" }, isolated(item.name)),
    cell(item.count ? link(() => openRows(`Labelled ${item.name}`, { of: "class", classes: [item.id] }), number(item.count)) : "0"),
    cell(...(recall?.rows ? [percent(recall.recall), quiet(` of ${number(recall.rows)}`)] : [quiet("not known")])),
    cell(missed > 0 && link(() => openRows(`Missed in ${item.name}`, { of: "missed", classes: [item.id] }), counted(missed, "row"))),
  );
}

function confusion({ classes, rows }) {
  const names = classes.map((id) => classOf(id)?.name ?? "…");
  const open = () => openRows(`Confused: ${names.join(" and ")}`, { of: "confused", classes });
  return element("li", {}, isolated(names[0]), " and ", isolated(names[1]), ": ", link(open, counted(rows, "row")));
}

export function openAccuracy() {
  openDialog($("accuracy"));
  $("accuracy-details").hidden = true;
  $("accuracy-summary").textContent = "Working it out…";
  attempt(async () => {
    const { curve, advice, recall, confused, suspects } = await get("accuracy");
    await refresh();
    const whose = progress.accuracy.finished ? "The finished model" : "The model";
    const range = rangeText() ? [`${whose} is likely right on `, element("strong", {}, rangeText()), " of new texts. "] : ["The accuracy is not known yet. "];
    fill("accuracy-summary", ...range, quiet(basis()));
    $("advice").textContent = advice;
    $("curve").replaceChildren(...(curve ? [plot(curve)] : []));
    $("class-figures").replaceChildren(...progress.classes.map((item) => classRow(item, recall[item.id])));
    $("confused").replaceChildren(...(confused.length ? confused.map(confusion) : [element("li", { class: "quiet" }, "None so far.")]));
    const open = () => openRows("Answers that look wrong", { of: "suspects" });
    $("suspects").replaceChildren(...(suspects ? ["The other rows speak against ", link(open, counted(suspects, "answer")), "."] : [quiet("None so far.")]));
    $("accuracy-details").hidden = false;
  });
}

$("open-accuracy").onclick = openAccuracy;
