// An operator's acts. Each asks who and why, and says first what it will do.

import * as api from "./api.js";
import {$, onSubmit} from "./parts.js";

const ACTS = {
  freeze: ["Freeze", "New lab results are recorded, but the sensor does not learn from them until it is unfrozen."],
  unfreeze: ["Unfreeze", "The sensor takes in the results that waited. The estimate may move."],
  reset: ["Reset", "The sensor forgets every lab result since it was fitted. The estimate may jump. This cannot be undone."],
  confirm: ["Confirm", "The latest lab results lie far beyond all earlier ones. Confirm only if they are right: the estimate then counts as good again. If they are wrong, correct or reject them."],
  reject: ["Reject", "The sensor forgets this result, and ignores this value if the lab sends it again. A corrected value from the lab counts."],
  "take-out-of-service": ["Take out", "This sensor ignores the tag from the next step until it is put back, and the other tags stand in. Other sensors still read it."],
  "return-to-service": ["Put back", "This sensor uses the tag again from the next step, and forgets any offset or other fault that it had found in it."],
  "set-valid-range": ["Set the range", "From the next step, the other tags stand in for a reading outside this range. An end that is left empty is the one that the fit learned."],
};
const dialog = $("#act"), form = $("#act form"), fields = form.elements;
let carryOut;

function typedEnd(field) {
  const text = field.value.trim();
  if (text && !Number.isFinite(Number(text))) throw new Error(`“${text}” is not a number. Use a decimal point.`);
  return text ? Number(text) : null;
}

/** With `ends`, it also asks for a range, and offers those. */
export function askToAct(act, sensor, subject, body = {}, ends = null) {
  const [verb, effect] = ACTS[act];
  form.reset();
  $("#act h2").textContent = `${verb} ${subject}?`;
  $("#act .effect").textContent = effect;
  $("#act [role=status]").textContent = "";
  fields.send.textContent = verb;
  $("#act .ends").hidden = !ends;
  [fields.low.value, fields.high.value] = [ends?.[0] ?? "", ends?.[1] ?? ""];
  const range = () => ends && {low: typedEnd(fields.low), high: typedEnd(fields.high)};
  carryOut = () => api.post(sensor, act, {...body, ...range(), who: fields.who.value, comment: fields.comment.value});
  dialog.showModal();
}

fields.cancel.onclick = () => dialog.close();
onSubmit(form, async () => {
  await carryOut();
  dialog.close();
});
