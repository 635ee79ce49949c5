// Runs side by side, on the same results.

import { percent } from "../../shared/format.ts";
import { entries, useBench } from "../bench.ts";
import { isUnderWay, useNeededJob } from "../loading.ts";
import { JobLine } from "../parts.tsx";
import type { Comparison, Run } from "../replies.ts";
import { counted, forTheScreen, score } from "../words.ts";

const MANY_RUNS = 4;

function Table({ target, found }: { target: string; found: Comparison["targets"][string] }) {
  const [best] = found.methods;
  const titles = found.graded ? ["Right grade"] : ["RMSE", "R²"];

  function besideBest(name: string, ratio = 1): string {
    if (name === best!.method) return "The lowest error";
    const outcome = entries(best!.against).get(name)?.outcome;
    if (outcome === "same") return "The same";
    return `${percent(Number((ratio - 1).toFixed(2)))} more error${outcome === "better" ? "" : ", which could be chance"}`;
  }

  return (
    <table class="scores">
      <thead>
        <tr>
          <th class="names">
            {target}, on the same {counted(found.results_scored, "result")}
          </th>
          {[...titles, "In the interval"].map((title) => (
            <th class="figure">{title}</th>
          ))}
          <th>Beside the best</th>
        </tr>
      </thead>
      <tbody>
        {found.methods.map(({ method, baseline, rmse, r2, accuracy, coverage, against }) => (
          <tr class={baseline ? "aside" : "own"}>
            <th scope="row">{method}</th>
            {(found.graded ? [percent(accuracy ?? 0)] : [score(rmse), r2?.toFixed(2)]).map((text) => (
              <td class="figure">{text}</td>
            ))}
            <td class="figure">{coverage === null ? "" : `${Math.round(100 * coverage)}%`}</td>
            <td class="aside">{besideBest(method, entries(against).get(best!.method)?.ratio)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

export function Comparing({ runs }: { runs: Run[] }) {
  const { schema, settings } = useBench();
  const numbers = runs.map((run) => run.number).join(",");
  const { job, result, again } = useNeededJob<Comparison>(numbers ? `comparison?runs=${numbers}` : null, []);
  const tried = settings.runs.filter((run) => run.outcomes).length;
  if (!numbers) return null;
  return (
    <section id="comparison" aria-busy={isUnderWay(job)}>
      <div class="row spread">
        <h2>Side by side</h2>
        <JobLine job={job} doing="Comparing" onAgain={again} />
      </div>
      {tried >= MANY_RUNS && (
        <p class="callout" id="optimism">
          You have tried {tried} runs on these results, so the best one's score is optimistic: some of its lead is luck.
          Choose a run, and then test it on the final period below.
        </p>
      )}
      {job?.state !== "failed" &&
        Object.entries(result?.targets ?? {}).map(([target, found]) => <Table target={target} found={found} />)}
      {result?.notes.map((note) => (
        <p class="aside">{forTheScreen(note, schema)}</p>
      ))}
    </section>
  );
}
