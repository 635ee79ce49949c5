// Times, settings and messages as the workbench writes them.

import type { Json, Schema, Standing } from "./replies.ts";

/** Times without a zone count as UTC, as they do on the server. */
export const millisecondsOf = (time: string) => Date.parse(/[+-]\d\d:\d\d$|Z$/.test(time) ? time : `${time}Z`);

/** Gives a function that writes a time as a settings file does, in the data's zone. */
export const wallClock = (timeZone: string) =>
  new Intl.DateTimeFormat("sv-SE", { timeZone, dateStyle: "short", timeStyle: "medium" }).format;

const HALF_HOUR_MS = 1_800_000;

/** Writes a period's ends. Where summer time makes either come twice, both get their offset from UTC. */
export function periodEnds(span: number[], clock: (time: number) => string): string[] {
  const comesTwice = (time: number) => [-2, -1, 1, 2].some((by) => clock(time + by * HALF_HOUR_MS) === clock(time));
  if (!span.some(comesTwice)) return span.map((time) => clock(time));
  return span.map((time) => {
    const minutes = Math.round((millisecondsOf(clock(time).replace(" ", "T")) - time) / 60_000);
    return `${clock(time)}${minutes < 0 ? "-" : "+"}${new Date(Math.abs(minutes) * 60_000).toISOString().slice(11, 16)}`;
  });
}

export const counted = (count: number, noun: string) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const score = (error: number) => (error < 1000 ? error.toPrecision(3) : error.toFixed(0));

export function size(bytes: number): string {
  const power = Math.min(3, Math.max(1, Math.floor(Math.log10(bytes + 1) / 3)));
  return `${Number((bytes / 1000 ** power).toPrecision(2))} ${["", "kB", "MB", "GB"][power]}`;
}

/** A pair of numbers is a range, whose open end is empty. */
export function written(value: Json | undefined): string {
  if (value === undefined || value === null) return "";
  if (Array.isArray(value)) {
    const isRange = value.length === 2 && value.every((end) => typeof end !== "string");
    return value.map(written).join(isRange ? ":" : ", ");
  }
  if (typeof value !== "object") return String(value);
  return Object.entries(value)
    .map(([key, one]) => `${key} = ${written(one)}`)
    .join(", ");
}

const FLAG = /(?<![\w-])--[a-z][a-z-]*/g;

export function optionsNamedIn(message: string, { properties }: Schema): string[] {
  const flags = new Set(message.match(FLAG));
  return Object.keys(properties).filter((name) => flags.has(properties[name]!["x-flag"]?.split("/")[0] ?? ""));
}

/** lablag's messages name options as the command line does. Here they go by the titles of their fields. */
export function forTheScreen(message: string, schema: Schema): string {
  const titles = new Map(Object.values(schema.properties).map((one) => [one["x-flag"]?.split("/")[0], one.title]));
  return message.replace(FLAG, (flag) => (titles.has(flag) ? `“${titles.get(flag)}”` : flag));
}

export const ROW_TITLES: Record<string, string> = {
  sensor: "This sensor",
  compact: "Compact sensor",
  last_result: "Last lab result",
  running_mean: "Lab's best running mean",
  usual_course: "Usual course and last offset",
  pls: "PLS with bias update",
  ridge: "Ridge regression",
};

export const STANDINGS = {
  better: { tone: "good", words: "Beats the baselines" },
  unclear: { tone: "uncertain", words: "Not clearly better" },
  same: { tone: "uncertain", words: "No better" },
  worse: { tone: "bad", words: "Loses to a baseline" },
} as const satisfies Record<Standing, unknown>;
