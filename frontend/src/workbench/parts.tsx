// Small parts that several pages use.

import type { ComponentChildren } from "preact";
import { percent } from "../shared/format.ts";
import { useBench } from "./bench.ts";
import { isUnderWay } from "./loading.ts";
import { link, type Step } from "./places.ts";
import type { Job, Judged, Tag } from "./replies.ts";
import { forTheScreen, ROW_TITLES, score } from "./words.ts";

export function Fault({ text }: { text?: string | null }) {
  const { schema } = useBench();
  return (
    <p role="alert" class="poor">
      {text ? forTheScreen(text, schema) : null}
    </p>
  );
}

/** Says how a job is getting on, or why it failed. `doing` is what it does, as in "Ranking the tags". */
export function JobLine(props: { job?: Job<unknown>; doing: string; onCancel?: () => void; onAgain?: () => void }) {
  const { job, doing, onCancel, onAgain } = props;
  if (job?.state === "failed")
    return (
      <div class="job">
        <Fault text={job.error} />
        {onAgain && <button onClick={onAgain}>Try again</button>}
      </div>
    );
  if (!job || !isUnderWay(job)) return null;
  const stage = job.stage && job.stage[0]!.toUpperCase() + job.stage.slice(1);
  return (
    <div class="job" role="status">
      {job.done ? <progress aria-label={doing} value={job.done} max={job.total} /> : <progress aria-label={doing} />}
      <span class="aside">{job.state === "waiting" ? `${doing}, after other work` : (stage ?? doing)}</span>
      {onCancel && <button onClick={onCancel}>Cancel</button>}
    </div>
  );
}

/** What a page shows while it has nothing yet, with the step that gives it something. */
export function Empty({ title, to, children }: { title: string; to?: Step; children: ComponentChildren }) {
  return (
    <section class="empty">
      <h2>{title}</h2>
      <p>{children}</p>
      {to && <StepLink to={to}>Go to {to}</StepLink>}
    </section>
  );
}

export function StepLink({ to, run, children }: { to: Step; run?: number; children: ComponentChildren }) {
  return (
    <a class="button main" href={link(useBench().name, to, run)}>
      {children}
    </a>
  );
}

export function TagName({ tag }: { tag: Pick<Tag, "name" | "unit" | "description"> }) {
  const more = [tag.description, !tag.name.includes(tag.unit) && tag.unit].filter(Boolean).join(", ");
  return (
    <span class="tag-name">
      {tag.name} {more && <span class="aside">{more}</span>}
    </span>
  );
}

export function Choice(props: { label: string; value: string; among: string[]; onPick: (value: string) => void }) {
  if (props.among.length < 2) return null;
  return (
    <label class="inline">
      {props.label}
      <select value={props.value} onChange={(event) => props.onPick(event.currentTarget.value)}>
        {props.among.map((one) => (
          <option value={one}>{one}</option>
        ))}
      </select>
    </label>
  );
}

export function WorthBar({ worth, most }: { worth: number; most: number }) {
  return (
    <div class="worth">
      <span>{percent(worth)}</span>
      <div>
        <div class="bar" style={{ width: `${(100 * Math.max(worth, 0)) / most}%` }} />
      </div>
    </div>
  );
}

/** A run's errors beside the baselines'. */
export function ScoreTable({ judged }: { judged: Judged }) {
  const accuracy = judged.grades?.accuracy;
  const titles = "usual_course" in judged.scores ? { ...ROW_TITLES, pls: "Batch PLS" } : ROW_TITLES;
  return (
    <table class="scores">
      <thead>
        <tr>
          <th>On {judged.results_scored.toLocaleString("en")} unseen results</th>
          {(accuracy ? ["Right grade"] : ["RMSE", "MAE", "R²"]).map((title) => (
            <th class="figure">{title}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {Object.entries(judged.scores).map(([name, { rmse, mae, r2 }], at) => (
          <tr class={at ? undefined : "own"}>
            <th scope="row">{titles[name] ?? name}</th>
            {(accuracy ? [percent(accuracy[name] ?? 0)] : [score(rmse), score(mae), r2?.toFixed(2)]).map((text) => (
              <td class="figure">{text}</td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
