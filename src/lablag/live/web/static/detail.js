// The chosen sensor. Its slower parts load apart from the overview, so that they never hold up a status.

import {askToAct} from "./acts.js";
import * as api from "./api.js";
import {showInputs} from "./inputs.js";
import {showForm, showResults} from "./lab.js";
import {$, element, fill, offerDurations, wall} from "./parts.js";
import {remark, statusBadge, title} from "./tiles.js";
import {MOST_STEPS, drawTrend, loadSteps} from "./trend.js";
import {loadWhy, showWhy} from "./why.js";

const EXPLAIN_EVERY_MS = 10000;
let view, now, loading = false, drawn, explained = {};

function facts({sensor, target}) {
  const {results, distrusted, error_ratio: ratio, against, coverage} = target.health;
  const record = ratio === null
    ? `Too few lab results so far to judge it (${results}).`
    : `Over the last ${results} lab results its error was ${ratio.toFixed(2)} times that of holding the last result and ${against.running_mean.ratio.toFixed(2)} times that of the lab's best running mean. Its interval held ${Math.round(100 * coverage)}%.${distrusted ? ` That leaves out ${distrusted} distrusted.` : ""}`;
  return `Version ${sensor.version}. ${record}`;
}

function showNotices(notices) {
  const item = ({time, kind, who, text}) =>
    element("li", "", element("time", "aside", wall(time)), " ", element("strong", "", who ? `${kind}, by ${who}` : kind), ` ${text}`);
  fill($("#notices"), notices, () => (notices.length ? notices.map(item) : [element("li", "aside", "None.")]));
}

async function explain(own, steps) {
  const question = [own.key, own.status, $("#reach").value, steps.length > 0].join();
  const due = explained.step !== own.target.time && (explained.failed || performance.now() - explained.at > EXPLAIN_EVERY_MS);
  if (explained.waiting || (question === explained.question && !due)) return;
  explained = {question, step: own.target.time, waiting: true};
  const why = await loadWhy(own, steps, Number($("#reach").value));
  Object.assign(explained, {waiting: false, at: performance.now(), failed: Boolean(why.fault)});
  if (view.key === own.key) showWhy(why);
}

async function load(own) {
  const {sensor, target} = own, span = Number($("#span").value);
  const [notices, steps, results, inputs] = await Promise.all([
    api.get(sensor, "notices", {most: 30}),
    target && loadSteps(own, span),
    target && api.get(sensor, "results", {target: target.target, most: 500, fit: true}),
    target && api.get(sensor, "inputs", {}),
  ]);
  if (view.key !== own.key) return;
  showNotices(notices);
  if (!target) return;
  showResults(results);
  showInputs(sensor, inputs);
  explain(own, steps);
  const content = JSON.stringify([own.key, span, steps.at(-1)?.at, results, target.status === "bad" && now]);
  if (content !== drawn) await drawTrend(own, steps, results, now);
  drawn = content;
}

function forget() {
  [drawn, explained.question] = [null, null];
  Plotly.purge($("#trend"));
  showWhy({fault: ""});
  for (const list of [$("#notices"), $("#results"), $("#inputs")]) fill(list, null, () => []);
}

export async function showDetail(chosen, time) {
  $("#detail").hidden = !chosen;
  if (!chosen) return;
  if (chosen.key !== view?.key) forget();
  [view, now] = [chosen, time];
  const {sensor, target, status, reason} = view, lost = status === "unknown";
  const warnings = [...(target?.health.warnings ?? []), sensor.frozen && "Adaptation is frozen: new lab results do not reach the sensor."];
  $("#title").textContent = title(view);
  $("#freeze").textContent = sensor.frozen ? "Unfreeze adaptation" : "Freeze adaptation";
  $("#confirm").hidden = !reason?.includes("unconfirmed shift");
  fill($("#status"), [status, reason], () => [statusBadge(view), status === "good" ? remark(reason) : reason]);
  fill($("#warnings"), warnings, () => warnings.map((text) => text && element("li", "", text)));
  for (const part of document.querySelectorAll("#detail fieldset")) part.disabled = lost || !target;
  for (const part of document.querySelectorAll(".of-target")) part.hidden = !target;
  if (target) {
    $("#facts").textContent = facts(view);
    offerDurations($("#span"), sensor.period_s, 20, MOST_STEPS, 1000);
    offerDurations($("#reach"), sensor.period_s, 1, 1000, 60);
    showForm(view, now);
  }
  if (lost || loading) return;
  loading = true;
  const fault = await load(view).catch((error) => `This trend is not up to date. ${error.message}`);
  $("#trend-fault").textContent = fault ?? "";
  $("#trend").classList.toggle("old", Boolean(fault));
  loading = false;
}

$("#freeze").onclick = () => askToAct(view.sensor.frozen ? "unfreeze" : "freeze", view.sensor, view.sensor.name);
$("#confirm").onclick = () => askToAct("confirm", view.sensor, `the shift in ${view.sensor.name}`);
$("#reset").onclick = () => askToAct("reset", view.sensor, view.sensor.name);
