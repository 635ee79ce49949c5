// The chosen target's trend, and its record against the lab.

import { useMemo } from "preact/hooks";
import { DurationChoice, useDuration } from "../../shared/DurationChoice.tsx";
import { Trend } from "../../shared/trend/Trend.tsx";
import { OutOfDate, useLoaded } from "../loading.tsx";
import type { Accuracy, Plant } from "../replies.ts";
import { ask } from "../service.ts";
import type { TargetView } from "../views.ts";
import { type Step, trendContent } from "./content.ts";

const MOST_STEPS = 20_000;
const MOST_RESULTS = 2000;
const RESULTS_EVERY_MS = 3000;

const startOf = ({ target }: TargetView, seconds: number) => Date.parse(target.time) - 1000 * seconds;

/** A published estimate never changes, so only new ones are fetched. */
async function loadSteps(view: TargetView, seconds: number, known: Step[] = []): Promise<Step[]> {
  const start = startOf(view, seconds);
  const last = known.at(-1)?.at ?? start - 1;
  if (!view.target.published || last >= Date.parse(view.target.time)) return known;
  const since = new Date(Math.max(start, last + 1)).toISOString();
  const { estimates } = await ask(view.sensor, "history", { target: view.target.target, since, most: MOST_STEPS });
  const added = estimates.map((one) => ({ ...one, at: Date.parse(one.time) })).filter((one) => one.at > last);
  return [...known, ...added].filter((one) => one.at >= start).slice(-MOST_STEPS);
}

async function loadResults(view: TargetView, seconds: number) {
  if (!view.target.published) return [];
  const since = new Date(startOf(view, seconds)).toISOString();
  return ask(view.sensor, "results", { target: view.target.target, since, most: MOST_RESULTS, fit: true });
}

function recordOf({ results, distrusted, error_ratio: ratio, against, coverage }: Accuracy): string {
  if (ratio === null) return `Too few lab results so far to judge it (${results}).`;
  const rival = against.usual_course ? "the batches' usual course" : "the lab's best running mean";
  return (
    `Over the last ${results} lab results its error was ${ratio.toFixed(2)} times that of holding the last result and ` +
    `${(against.usual_course ?? against.running_mean)?.ratio.toFixed(2)} times that of ${rival}. ` +
    `Its interval held ${Math.round(100 * (coverage ?? 0))}%.${distrusted ? ` That leaves out ${distrusted} distrusted.` : ""}`
  );
}

export function EstimateTrend({ view, plant }: { view: TargetView; plant: Plant }) {
  const { sensor, target } = view;
  const period = sensor.period_s ?? 1;
  const span = useDuration(20 * period, MOST_STEPS * period, 1000 * period);
  const inputs = [span.seconds, target.published === null];
  const steps = useLoaded<Step[]>(view, (known) => loadSteps(view, span.seconds, known), inputs);
  const results = useLoaded(view, () => loadResults(view, span.seconds), inputs, RESULTS_EVERY_MS);
  const content = useMemo(
    () =>
      steps.value?.length ? trendContent(view, steps.value, results.value ?? [], Date.parse(plant.time)) : undefined,
    [steps.value, JSON.stringify(results.value), target.status === "bad" && plant.time],
  );
  const fault = steps.fault ?? results.fault;
  return (
    <>
      <div id="trend" class={fault && "old"}>
        {content && (
          <Trend key={span.seconds} content={content} timeZone={plant.timezone} label={`The trend of ${view.title}`} />
        )}
        {steps.value?.length === 0 && <p class="aside empty">No estimates yet.</p>}
      </div>
      <OutOfDate fault={fault} />
      <div class="row spread">
        <p id="facts" class="aside">
          Version {sensor.version}. {recordOf(target.health)}
        </p>
        <DurationChoice id="span" label="Show" {...span} />
      </div>
    </>
  );
}
