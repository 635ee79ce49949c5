// The trend's content: the estimate, any forecast, their intervals, lab results, limits, and stretches not to be trusted.

import { percent, wall } from "../../shared/format.ts";
import { AMBER, BLUE, GREY, INK, PALE_BLUE, PALE_VIOLET, RED, VIOLET } from "../../shared/trend/colours.ts";
import { type Band, type Line, nearest, type Shade, type TrendContent } from "../../shared/trend/content.ts";
import type { Estimate, Result, Target } from "../replies.ts";
import { place, type TargetView, written } from "../views.ts";

export type Step = Estimate & { at: number };

const SHADES = { Uncertain: "#d9822b33", Bad: "#c0362c33", "No estimate": "#8a94a04d" };

const sampledAt = (result: Result) => Date.parse(result.sampled);
const dueAt = (step: Step) => Date.parse(step.forecast_time ?? "");

/** `staleMs` is the longest pause between steps that is no gap. */
function shadesOf(steps: Step[], staleMs: number, badUntil?: number): Shade[] {
  const shades = new Map<string, Shade>();
  function shade(name: keyof typeof SHADES, from: number, to: number) {
    if (!shades.has(name)) shades.set(name, { name, colour: SHADES[name], spans: [] });
    const { spans } = shades.get(name)!;
    const last = spans.at(-1);
    if (last?.[1] === from) last[1] = to;
    else spans.push([from, to]);
  }
  steps.forEach(({ at, status }, number) => {
    const before = steps[number - 1]?.at ?? at;
    const isGap = at - before > staleMs;
    if (isGap) shade("No estimate", before, at);
    if (status !== "good") shade(status === "bad" ? "Bad" : "Uncertain", isGap ? at : before, at);
  });
  if (badUntil) shade("Bad", steps.at(-1)!.at, badUntil);
  return [...shades.values()];
}

function estimatesOf(steps: Step[], target: Target, staleMs: number): [Band, Line, Line] {
  // A point with no step breaks the lines at each gap.
  const points = steps.flatMap((step, number): { at: number; step?: Step }[] => {
    const before = steps[number - 1]?.at ?? step.at;
    return [...(step.at - before > staleMs ? [{ at: before + 1 }] : []), { at: step.at, step }];
  });
  const times = points.map((point) => point.at);
  const column = (name: "estimate" | "lower" | "upper", whileBad = false) =>
    points.map(({ step }) => (step && (step.status === "bad") === whileBad ? place(step[name], target) : null));
  const isStepped = target.grades.length > 0;
  return [
    {
      name: `${percent(target.coverage)} interval`,
      colour: PALE_BLUE,
      times,
      lower: column("lower"),
      upper: column("upper"),
      isStepped,
    },
    { name: "Estimate", colour: BLUE, times, values: column("estimate"), style: isStepped ? "stepped" : "solid" },
    { colour: GREY, times, values: column("estimate", true), style: "dotted" },
  ];
}

/** Each is drawn at the time that it is for, and the newest is marked. */
function forecastsOf(open: Step[]): { bands: Band[]; lines: Line[] } {
  if (!open.length) return { bands: [], lines: [] };
  const times = open.map(dueAt);
  const column = (name: "forecast" | "forecast_lower" | "forecast_upper") => open.map((step) => step[name] ?? null);
  return {
    bands: [{ colour: PALE_VIOLET, times, lower: column("forecast_lower"), upper: column("forecast_upper") }],
    lines: [
      { name: "Forecast", colour: VIOLET, times, values: column("forecast"), style: "solid" },
      { colour: VIOLET, times: times.slice(-1), values: column("forecast").slice(-1), style: "dots" },
    ],
  };
}

/** A result far from `scale` is drawn nearer, so that one slipped decimal point does not flatten the plot. */
function markersOf(results: Result[], target: Target, scale: number[]): Line[] {
  const low = scale.reduce((a, b) => Math.min(a, b), Infinity);
  const high = scale.reduce((a, b) => Math.max(a, b), -Infinity);
  const height = ({ value }: Result) =>
    typeof value === "number" && low < high
      ? Math.min(Math.max(value, 2 * low - high), 2 * high - low)
      : place(value, target);
  const isOffScale = (result: Result) => height(result) !== place(result.value, target);
  const markers = (name: string, colour: string, style: Line["style"], some: Result[]): Line[] =>
    some.length ? [{ name, colour, style, times: some.map(sampledAt), values: some.map(height) }] : [];
  const onScale = results.filter((result) => !isOffScale(result));
  return [
    ...markers(
      "Lab result",
      INK,
      "dots",
      onScale.filter((result) => !result.distrusted),
    ),
    ...markers(
      "Distrusted result",
      AMBER,
      "rings",
      onScale.filter((result) => result.distrusted),
    ),
    ...markers("Result off the scale", RED, "rings", results.filter(isOffScale)),
  ];
}

/** There must be at least one step. */
export function trendContent(
  { sensor, target }: TargetView,
  steps: Step[],
  results: Result[],
  now: number,
): TrendContent {
  const [first, last, isBad] = [steps[0]!, steps.at(-1)!, target.status === "bad"];
  const staleMs = 1000 * (sensor.stale_after_s ?? Infinity);
  const shown = results.filter((result) => result.value !== null && sampledAt(result) >= first.at);
  const looksAhead = !isBad && typeof last.forecast === "number" && last.forecast_time !== undefined;
  const open = looksAhead ? steps.filter((step) => typeof step.forecast === "number" && dueAt(step) >= last.at) : [];
  const limits = target.specification.filter((limit) => limit !== null);
  const [interval, estimate, held] = estimatesOf(steps, target, staleMs);
  const forecasts = forecastsOf(open);
  const scale = [...limits, ...interval.lower, ...interval.upper].filter((value) => value !== null);

  function describe(time: number, reach: number): string {
    const step = nearest(steps, (one) => one.at, time, Math.max(reach, staleMs / 2));
    const result = nearest(shown, sampledAt, time, reach);
    const made = time > last.at ? nearest(open, dueAt, time, Infinity) : undefined;
    const said = [
      made
        ? `Forecast for ${wall(made.forecast_time!)}, made at ${wall(made.time)}: ${written(made.forecast, target)}.`
        : step &&
          `${wall(step.time)}: ${[written(step.estimate, target), step.status, step.reason].filter(Boolean).join(", ")}.`,
      result && `Lab result of ${wall(result.sampled)}: ${result.value}.`,
    ];
    return said.filter(Boolean).join(" ");
  }

  return {
    span: [
      first.at,
      Math.max(last.at, isBad ? now : 0, ...open.slice(-1).map(dueAt), ...shown.slice(-1).map(sampledAt)),
    ],
    bands: [interval, ...forecasts.bands],
    lines: [estimate, held, ...forecasts.lines, ...markersOf(shown, target, scale)],
    shades: shadesOf(steps, staleMs, isBad ? now : undefined),
    levels: limits.length ? [{ name: "Specification", colour: RED, values: limits }] : [],
    categories: target.grades,
    describe,
  };
}
