// Ask the service for its overview each second, and show that, or that it has been lost.

import * as api from "./api.js";
import {showDetail} from "./detail.js";
import {$, badge, fill, wall} from "./parts.js";
import {showTiles} from "./tiles.js";

const POLL_MS = 1000, TRUSTED_MS = 6000;
let plant = null, heard = 0, fault = null, nextPoll;

function viewsOf(sensor, lost) {
  return (sensor.targets.length ? sensor.targets : [null]).map((target) => ({
    sensor, target,
    key: `#${encodeURIComponent(sensor.name)}/${encodeURIComponent(target?.target ?? "")}`,
    status: lost ? "unknown" : target?.status ?? "bad",
    reason: lost ? "Its present state is not known." : target?.reason ?? `not running: ${sensor.failure ?? "it is starting"}`,
  }));
}

/** The sensor and target that the page's address names. */
function address() {
  const decoded = (part) => new URLSearchParams(`=${part.replace(/[+&]/g, encodeURIComponent)}`).get(""); // never throws
  return location.hash.slice(1).split("/").filter(Boolean).map(decoded);
}

/** Never another sensor or target than the one named, since a result would be entered for that. */
function bookmarked(views) {
  const [name, target] = address();
  if (!name) return views[0];
  const own = views.filter((view) => view.sensor.name === name);
  return own.find((view) => view.target?.target === target || (own.length === 1 && !(target && view.target)));
}

function show() {
  // A sleeping computer or a hidden tab stops the polls without any of them failing.
  const lost = Boolean(fault) || (plant !== null && Date.now() - heard > TRUSTED_MS), locked = fault?.status === 401;
  const since = plant ? ` since ${wall(plant.time)}. Nothing on this page is current` : "";
  const alarm = lost ? (plant || !locked) && `No contact with the service${since}. Trying again.` : plant?.journal_error;
  fill($("#alarm"), alarm, () => [alarm]);
  $("#alarm").hidden = !alarm;
  $("#sign-in").hidden = !locked;
  $("#sign-in [role=status]").textContent = locked && api.token.get() ? "The service did not accept that token." : "";
  document.body.classList.toggle("lost", lost);
  if (!plant) return;
  document.title = lost ? `No contact: ${plant.name}` : plant.name;
  $("#plant").textContent = plant.name;
  $("#clock").textContent = lost ? "" : `${wall(plant.time)} ${plant.timezone}`;
  const connections = lost ? [] : Object.entries(plant.connections);
  fill($("#connections"), connections, () =>
    connections.map(([name, why]) => Object.assign(badge(why ? "bad" : "", `${name} ${why ? "is down" : "connected"}`), {title: why ?? ""})));
  const views = plant.sensors.flatMap((sensor) => viewsOf(sensor, lost));
  const chosen = bookmarked(views);
  $("#unknown").hidden = Boolean(chosen);
  $("#unknown p").textContent = `This address names “${address().join(": ")}”, which is not one of the sensors above. Choose one of them.`;
  showTiles(views, chosen);
  showDetail(chosen, plant.time);
}

async function poll() {
  try {
    [plant, heard, fault] = [await api.overview(), Date.now(), null];
  } catch (error) {
    fault = error;
  }
  clearTimeout(nextPoll);
  nextPoll = setTimeout(poll, POLL_MS);
  show();
}

$("#sign-in form").addEventListener("submit", (event) => {
  event.preventDefault();
  api.token.set(event.target.elements.token.value.trim());
  event.target.reset();
  poll();
});
for (const choice of [$("#filter"), $("#span"), $("#reach")]) choice.addEventListener("input", show);
addEventListener("posted", poll);
addEventListener("hashchange", () => {
  show();
  if ($("#detail").getBoundingClientRect().top > 0.8 * innerHeight) $("#detail").scrollIntoView();
});
document.addEventListener("visibilitychange", show);
poll();
