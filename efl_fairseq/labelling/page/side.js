// The header's tally, and the column beside the card: the accuracy, the last answers and the model.

import { $, counted, fill, link, number, onProgress, percent, progress, rowItem } from "./common.js";
import { look } from "./answering.js";
import { basis, rangeText } from "./accuracy.js";
import { openRows } from "./lists.js";

function drawAccuracy() {
  const { low = 0, high = 0, finished } = progress.accuracy;
  $("accuracy-title").textContent = finished ? "Accuracy of the finished model" : "Accuracy";
  $("range").textContent = rangeText() ?? "Not known yet";
  $("range").classList.toggle("quiet", !rangeText());
  $("range-bar").style.marginLeft = percent(low);
  $("range-bar").style.width = percent(high - low);
  $("range-note").textContent = basis();
}

function unreadWarning() {
  const open = () => openRows("Accepted suggestions", { of: "unread" });
  const why = "You change far fewer suggestions than the model gets wrong in spot checks. For now it does not learn from ";
  return progress.unread ? [why, link(open, `the ${number(progress.unread)} that you accepted`), "."] : [];
}

function modelLine() {
  const { status, read, message } = progress.model;
  if (status === "failed") return `${message} Your answers are still saved.`;
  if (status === "loading") return "The model is loading. The first time, it is downloaded. You can start now.";
  return status === "reading" && read < progress.rows ? `The model has read ${number(read)} of ${counted(progress.rows, "text")}.` : "";
}

onProgress(() => {
  document.title = `${progress.sheet} · efl label`;
  $("sheet").textContent = progress.sheet;
  $("tally").textContent = `${number(progress.labelled)} of ${number(progress.rows)} labelled`;
  $("model").textContent = modelLine();
  drawAccuracy();
  fill("unread", ...unreadWarning());
  $("recent-answers").hidden = !progress.recent.length;
  fill("recent", ...progress.recent.map((line) => rowItem(line, () => look(line.row))));
});
