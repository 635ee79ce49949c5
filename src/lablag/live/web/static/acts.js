// An operator's acts. Each asks who and why, and says first what it will do.

import * as api from "./api.js";
import {$, onSubmit} from "./parts.js";

const ACTS = {
  freeze: ["Freeze", "New lab results are recorded, but the sensor does not learn from them until it is unfrozen."],
  unfreeze: ["Unfreeze", "The sensor takes in the results that waited. The estimate may move."],
  reset: ["Reset", "The sensor forgets every lab result since it was fitted. The estimate may jump. This cannot be undone."],
  confirm: ["Confirm", "The latest lab results lie far beyond all earlier ones. Confirm only if they are right: the estimate then counts as good again. If they are wrong, correct or reject them."],
  reject: ["Reject", "The sensor forgets this result, and ignores this value if the lab sends it again. A corrected value from the lab counts."],
};
const dialog = $("#act"), form = $("#act form"), fields = form.elements;
let carryOut;

export function askToAct(act, sensor, subject, body = {}) {
  const [verb, effect] = ACTS[act];
  form.reset();
  $("#act h2").textContent = `${verb} ${subject}?`;
  $("#act .effect").textContent = effect;
  $("#act [role=status]").textContent = "";
  fields.send.textContent = verb;
  carryOut = () => api.post(sensor, act, {...body, who: fields.who.value, comment: fields.comment.value});
  dialog.showModal();
}

fields.cancel.onclick = () => dialog.close();
onSubmit(form, async () => {
  await carryOut();
  dialog.close();
});
