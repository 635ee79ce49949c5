// Each input's health, and an engineer's acts on it. Those that need a look come first.

import {askToAct} from "./acts.js";
import {$, badge, element, fill, wall} from "./parts.js";

const REMARKS = ["outside the training region", "jumped", "spiking", "out of service", "new level", "disagrees"];
const short = (value) => Number(value.toPrecision(5));
const needsALook = (input) => input.health !== "sound" || !input.in_service;

function use({treatment, stand_ins: others, offset}) {
  if (treatment === "replaced") return others.length ? `Replaced, mainly by ${others.join(", ")}` : "Replaced, but no tag follows it closely";
  if (treatment === "corrected") return `Corrected by ${offset < 0 ? "+" : "−"}${Math.abs(Number(offset.toPrecision(3)))}`;
  return treatment === "filtered" ? "Filtered" : "As read";
}

function range({valid_range: ends, set_range: set}) {
  if (!ends) return [];
  const [low, high] = ends.map((end) => (end === null ? "any" : short(end)));
  return [`${low} to ${high}`, set.some((end) => end !== null) && element("span", "aside", " set")];
}

function row(sensor, input) {
  const {tag, health, in_service: inService} = input;
  const button = (text, act, subject, ends) =>
    Object.assign(element("button", "", text), {onclick: () => askToAct(act, sensor, subject, {tag}, ends)});
  const waits = inService === (health === "out of service");
  return element(
    "tr", "",
    Object.assign(element("th", "", tag, input.derived && element("span", "aside", " derived")), {scope: "row"}),
    element(
      "td", "",
      health === "sound" ? health : badge(REMARKS.includes(health) ? "" : "uncertain", health),
      waits && element("div", "aside", `${inService ? "Back in" : "Out of"} service from the next step`),
    ),
    element("td", "", element("time", "", wall(input.since))),
    element("td", "", use(input)),
    element("td", "", ...range(input)),
    element("td", "", ...(input.derived ? [] : [
      input.valid_range && button("Set range", "set-valid-range", `of ${tag}`, input.set_range),
      inService ? button("Take out", "take-out-of-service", tag) : button("Put back", "return-to-service", tag),
    ])),
  );
}

export function showInputs(sensor, inputs) {
  const listed = [...inputs.filter(needsALook), ...inputs.filter((input) => !needsALook(input))];
  $("#inputs-count").textContent = `${inputs.filter((input) => input.health === "sound").length} of ${inputs.length} sound`;
  // An offset that is being followed moves at each step, which must not take away a click.
  fill($("#inputs"), [sensor.name, listed.map((input) => [{...input, offset: null}, use(input)])], () => listed.map((input) => row(sensor, input)));
}
