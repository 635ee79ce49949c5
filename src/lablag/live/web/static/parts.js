// Small parts of the page. Everything goes in as a text node, never as HTML.

export const $ = (selector) => document.querySelector(selector);

export function element(name, className, ...children) {
  const made = Object.assign(document.createElement(name), {className});
  made.append(...children.filter(Boolean));
  return made;
}

export const badge = (kind, text) => element("span", `badge ${kind}`, text);

const filledFrom = new WeakMap();

/** Only when the content has changed, so that a poll takes away neither a click, the focus nor a selection. */
export function fill(parent, content, make) {
  const text = JSON.stringify(content);
  if (filledFrom.get(parent) !== text) parent.replaceChildren(...make().filter(Boolean));
  filledFrom.set(parent, text);
}

/** The service writes times in the plant's zone, which need not be the browser's. */
export const wall = (time) => time.slice(0, 19).replace("T", " ");

/** With enough decimals to tell the ends of the target's interval apart, and a grade as it is. */
export function number(value, target) {
  if (typeof value !== "number") return value ?? "–";
  const width = target.upper - target.lower || Math.abs(value) / 10 || 1;
  return width < 1e-7 ? value.toExponential(3) : value.toFixed(Math.max(0, 1 - Math.floor(Math.log10(width))));
}

/** Where a value lies on the trend's axis. */
export const place = (value, target) => (typeof value === "string" ? target.grades.indexOf(value) + 1 : value);

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Number((seconds / size).toFixed(1))} ${unit}`;
}

/** Fills a list with the round durations that span from `fewest` to `most` of a sensor's steps. */
export function offerDurations(select, period, fewest, most, usual) {
  const round = [10, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86400, 3 * 86400, 7 * 86400, 30 * 86400, 365 * 86400];
  const fitting = round.filter((seconds) => seconds >= fewest * period && seconds <= most * period);
  const offered = fitting.length ? fitting : [usual * period];
  const chosen = offered.findLast((seconds) => seconds <= usual * period) ?? offered[0];
  fill(select, offered, () => offered.map((one) => new Option(`the last ${duration(one)}`, one, false, one === chosen)));
}

/** Runs `send` for a form, which meanwhile cannot be sent again, and shows what it says or throws. */
export function onSubmit(form, send) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const message = form.querySelector("[role=status]");
    form.elements.send.disabled = true;
    try {
      Object.assign(message, {textContent: await send(), className: ""});
    } catch (error) {
      Object.assign(message, {textContent: error.message, className: "poor"});
    }
    form.elements.send.disabled = false;
  });
}
