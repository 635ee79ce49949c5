// Why the estimate moved: the change that each tag, and lab feedback, made.

import * as api from "./api.js";
import {$, element, wall} from "./parts.js";

const MOST_TERMS = 8;
const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(Number(value.toPrecision(3)))}`;
const short = (value) => (typeof value === "number" ? Number(value.toPrecision(5)) : value);

/** A correction rewrites what the sensor knew, so then only the present estimate can be explained. */
export async function loadWhy({sensor, target}, steps, seconds) {
  const usable = steps.filter((one) => one.status !== "bad"), last = usable.at(-1);
  if (target.status === "bad" || !last) return {fault: "There is no current estimate to explain."};
  const since = usable.findLast((one) => one.at <= last.at - 1000 * seconds) ?? usable[0];
  const query = {target: target.target, at: last.time};
  const ask = (more) => api.get(sensor, "explanation", {...query, ...more});
  try {
    return await (since === last ? ask() : ask({since: since.time}).catch(() => ask()));
  } catch (error) {
    return {fault: error instanceof api.Refusal ? "There is no explanation until the next step." : error.message};
  }
}

function row([name, share], reading, largest) {
  const bar = element("div", share < 0 ? "bar down" : "bar"), width = (50 * Math.abs(share)) / largest;
  Object.assign(bar.style, {width: `${width}%`, marginLeft: `${share < 0 ? 50 - width : 50}%`});
  return element(
    "tr", "",
    element("th", "", name, reading !== undefined && element("span", "aside", ` now ${short(reading)}`)),
    element("td", "figure", signed(share)),
    element("td", "track", bar),
  );
}

export function showWhy(why) {
  $("#why-summary").textContent = why.fault ?? (why.since
    ? `${signed(why.estimate - why.base)} from ${wall(why.since)} to ${wall(why.time)}, before any ramp.`
    : `The move cannot be traced so far back. At ${wall(why.time)} it stood ${signed(why.estimate - why.base)} from its usual level.`);
  const all = Object.entries({...why.tags, ...why.others}).sort(([, a], [, b]) => Math.abs(b) - Math.abs(a));
  const terms = all.filter(([, share]) => Math.abs(share) > 1e-4 * Math.abs(all[0][1])), rest = terms.splice(MOST_TERMS);
  if (rest.length) terms.push([`(${rest.length} more)`, rest.reduce((sum, [, share]) => sum + share, 0)]);
  const largest = Math.max(...terms.map(([, share]) => Math.abs(share)));
  $("#why-terms").replaceChildren(element("tbody", "", ...terms.map((term) => row(term, why.readings[term[0]], largest))));
}
