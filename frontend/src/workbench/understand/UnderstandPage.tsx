// Step 6: one run's verdict, and then the evidence.

import { useState } from "preact/hooks";
import { get } from "../../shared/api.ts";
import { useBench } from "../bench.ts";
import { useFetched, useRemembered } from "../loading.ts";
import { Choice, Fault, ScoreTable } from "../parts.tsx";
import type { Job, Run, Summary } from "../replies.ts";
import { RunChoice } from "../RunChoice.tsx";
import { counted, forTheScreen } from "../words.ts";
import { Advice } from "./Advice.tsx";
import { BacktestTrend, Why } from "./Backtest.tsx";
import { WhatIf } from "./WhatIf.tsx";

function Evidence({ run, target, summary }: { run: Run; target: string; summary: Summary }) {
  const [at, setAt] = useState<number>();
  const grades = summary.targets[target]!.grades?.order ?? [];
  return (
    <>
      <BacktestTrend run={run.number} target={target} grades={grades} at={at} onPick={setAt} />
      {grades.length > 0 && (
        <p class="aside">
          Below, the estimate is a number on a scale where{" "}
          {grades.map((grade, place) => `${grade} is ${place + 1}`).join(", ")}.
        </p>
      )}
      <div class="columns">
        <Why run={run.number} target={target} at={at} />
        <WhatIf run={run} target={target} summary={summary} />
      </div>
    </>
  );
}

export function UnderstandPage({ run }: { run: Run }) {
  const { path, schema } = useBench();
  const { value, fault } = useFetched(() => get<Job<Summary>>(path(`runs/${run.number}/jobs/fit`)), []);
  const [picked, setPicked] = useRemembered("target", "");
  const summary = value?.result;
  if (!summary) return <Fault text={fault?.message} />;
  const targets = Object.keys(summary.targets);
  const target = targets.includes(picked) ? picked : targets[0]!;
  const judged = summary.targets[target]!;
  return (
    <>
      <section id="verdict" class={`verdict ${judged.outcome}`}>
        <div>
          <h2>
            {target}, run {run.number}
          </h2>
          <p>{judged.verdict}</p>
          <p class="aside">
            Its interval held {Math.round(100 * judged.coverage)}% of the unseen results.
            {judged.distrusted > 0 && ` The scores leave out ${counted(judged.distrusted, "distrusted result")}.`}
          </p>
          <div class="row">
            <RunChoice run={run} step="Understand" />
            <Choice label="Target" value={target} among={targets} onPick={setPicked} />
            <a class="button" href={path(`runs/${run.number}/pages/report`)} target="_blank">
              Open the full report
            </a>
          </div>
        </div>
        <ScoreTable judged={judged} />
      </section>
      {summary.plant && <Advice run={run.number} trust={summary.plant.trust} />}
      <Evidence key={target} run={run} target={target} summary={summary} />
      {summary.notes.length > 0 && (
        <section>
          <h2>Notes on the data</h2>
          <ul>
            {summary.notes.map((note) => (
              <li>{forTheScreen(note, schema)}</li>
            ))}
          </ul>
        </section>
      )}
    </>
  );
}
