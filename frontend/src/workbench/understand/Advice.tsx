// For a flowsheet: the set points that would save energy, and whether to believe that.

import { useEffect, useState } from "preact/hooks";
import { signed, significant, wall } from "../../shared/format.ts";
import { useBench } from "../bench.ts";
import { isUnderWay, useStudy } from "../loading.ts";
import { JobLine } from "../parts.tsx";
import type { Summary } from "../replies.ts";

const OBJECTIVES = { energy: "Energy", cost: "Cost", co2e: "Emissions" };

export function Advice({ run, trust }: { run: number; trust: NonNullable<Summary["plant"]>["trust"] }) {
  const { path, data } = useBench();
  const { job, result, start, cancel } = useStudy(run, "advice");
  const [objective, setObjective] = useState("energy");
  useEffect(() => void (job?.state === "absent" && data && start()), [job?.state, !data]);
  return (
    <section id="advice">
      <div class="row spread">
        <h2>Energy advice</h2>
        <div class="row">
          <label class="inline">
            Save
            <select value={objective} onChange={(event) => setObjective(event.currentTarget.value)}>
              {Object.entries(OBJECTIVES).map(([value, title]) => (
                <option value={value}>{title}</option>
              ))}
            </select>
          </label>
          <button disabled={isUnderWay(job)} onClick={() => start({ objective })}>
            Advise
          </button>
          {result && (
            <a class="button" href={path(`runs/${run}/pages/advice`)} target="_blank">
              Open the full advice
            </a>
          )}
        </div>
      </div>
      <p class="aside">{[trust.verdict, ...trust.reasons].join(" ")}</p>
      <JobLine job={job} doing="Searching for better set points" onCancel={cancel} />
      {result && (
        <>
          <p class="callout advice">{result.verdict}</p>
          <table class="scores">
            <thead>
              <tr>
                <th>Set point, at {wall(result.time)}</th>
                {["Present", "Advised", "Move"].map((title) => (
                  <th class="figure">{title}</th>
                ))}
                <td />
              </tr>
            </thead>
            <tbody>
              {Object.entries(result.handles).map(([tag, { present, advised, move, held }]) => (
                <tr>
                  <th scope="row" class="names">
                    {tag}
                  </th>
                  {[significant(present, 4), significant(advised, 4), move ? signed(move) : "none"].map((text) => (
                    <td class="figure">{text}</td>
                  ))}
                  <td class="aside">{held && `Held: ${held}`}</td>
                </tr>
              ))}
            </tbody>
          </table>
        </>
      )}
    </section>
  );
}
