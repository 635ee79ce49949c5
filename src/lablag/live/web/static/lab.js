// Lab results: the list, and the form that enters or corrects one.

import {askToAct} from "./acts.js";
import * as api from "./api.js";
import {$, element, fill, onSubmit, wall} from "./parts.js";

const MOST_LISTED = 50;
const form = $("#lab"), fields = form.elements;
let view, results = [], correcting = null, plantTime;

const valueField = () => (view.target.grades.length ? fields.grade : fields.number);

function startEntry(result) {
  correcting = result;
  Object.assign(fields.sampled, {value: result?.sampled.slice(0, 19) ?? "", readOnly: Boolean(result)});
  valueField().value = result?.value ?? "";
  fields.comment.value = $("#lab [role=status]").textContent = "";
  fields.send.textContent = result ? "Correct result" : "Enter result";
  fields.cancel.hidden = !result;
  fields.now.hidden = Boolean(result);
  if (result) valueField().focus();
}

/** A half-filled form must not pass to another sensor. */
export function showForm(shown, now) {
  const changed = shown.key !== view?.key, {grades} = shown.target;
  [view, plantTime] = [shown, now];
  $("#number").hidden = fields.number.disabled = grades.length > 0;
  $("#grade").hidden = fields.grade.disabled = !grades.length;
  fill(fields.grade, grades, () => ["", ...grades].map((grade) => new Option(grade, grade)));
  if (changed) startEntry(null);
}

function row(result) {
  const {sensor, target} = view, {sampled, value} = result;
  const button = (text, onclick) => Object.assign(element("button", "", text), {onclick});
  const reject = () => askToAct("reject", sensor, `${value}, sampled at ${wall(sampled)}`, {sampled, target: target.target});
  const earlier = result.earlier_values.findLast((one) => one !== null);
  const short = (one) => String(typeof one === "number" ? Number(one.toPrecision(7)) : one);
  const gone = result.source === "operator" ? "rejected" : "withdrawn";
  return element(
    "tr", "",
    element("td", "", element("time", "", wall(sampled))),
    element("td", "figure", value === null ? gone : short(value), earlier !== undefined && element("div", "aside", `was ${short(earlier)}`)),
    element("td", "", result.who || (result.source === "fit" ? "the fit" : result.source), result.comment && element("div", "aside", result.comment)),
    element("td", "", button("Correct", () => startEntry(result)), value !== null && button("Reject", reject)),
  );
}

export function showResults(found) {
  results = found;
  const listed = results.slice(-MOST_LISTED).reverse();
  fill($("#results"), [view.key, listed], () => listed.map(row));
}

fields.cancel.onclick = () => startEntry(null);
fields.now.onclick = () => (fields.sampled.value = plantTime.slice(0, 19));
onSubmit(form, async () => {
  const {key, sensor, target} = view, typed = `${fields.sampled.value}:00`.slice(0, 19);
  const earlier = correcting ?? results.find((one) => one.sampled.slice(0, 19) === typed);
  if (earlier && !correcting) throw new Error("That sample already has a result. Choose Correct beside it.");
  const entry = {value: valueField().value, who: fields.who.value, comment: fields.comment.value};
  const {time: now} = await api.overview();
  if (!earlier && typed > now.slice(0, 19)) throw new Error(`The plant's time is only ${wall(now)}. Check the sample time.`);
  const result = {...entry, target: target.target, sampled: earlier?.sampled ?? typed};
  const {accepted, notes = []} = await api.post(sensor, "results?operator=true", [result]);
  if (view.key === key) startEntry(null);
  return [`${accepted ? "Saved" : "Already known"}: ${entry.value} for ${sensor.name}, sampled at ${wall(typed)}.`, ...notes].join(" ");
});
