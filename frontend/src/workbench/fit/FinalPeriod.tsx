// Test one run on data that it has not seen, and then fit its settings on everything.

import { useState } from "preact/hooks";
import { post } from "../../shared/api.ts";
import { wall } from "../../shared/format.ts";
import { useBench, useData } from "../bench.ts";
import { isUnderWay, useStudy } from "../loading.ts";
import { Choice, JobLine, ScoreTable } from "../parts.tsx";
import { link } from "../places.ts";
import type { Data, Run } from "../replies.ts";
import { millisecondsOf } from "../words.ts";

const listed = (runs: Run[]) => `Run${runs.length > 1 ? "s" : ""} ${runs.map((run) => run.number).join(", ")}`;

const sharesTarget = (one: Run, other: Run) =>
  Object.keys(one.outcomes ?? {}).some((target) => Object.hasOwn(other.outcomes ?? {}, target));

/** A few steps more are too few to test on. */
const hasDataAfter = ({ end, period_s }: Data, time: string) =>
  millisecondsOf(time) < millisecondsOf(end) - 10_000 * period_s;

export function FitOnEverything({ run, isMain }: { run: Run; isMain?: boolean }) {
  const { name, path, attempt } = useBench();
  async function start() {
    await post(path("runs"), { like: run.number });
    location.hash = link(name, "Fit");
    scrollTo(0, 0);
  }
  return (
    <button class={isMain ? "main" : undefined} onClick={() => attempt(start())}>
      Fit run {run.number}'s settings on all the data
    </button>
  );
}

function FinalTest({ run, others }: { run: Run; others: Run[] }) {
  const { path } = useBench();
  const { job, result, start, cancel } = useStudy(run.number, "final");
  const learned = others.filter((one) => millisecondsOf(one.trained_until!) > millisecondsOf(run.trained_until!));
  const data = useData();
  const isOutdated = Object.values(result ?? {}).some(({ until }) => hasDataAfter(data, until));
  const tested = others.filter((one) => one.final_outcomes?.length);
  const seenBy = [...new Set([...learned, ...tested])].sort((a, b) => a.number - b.number);
  return (
    <>
      <p>
        Run {run.number} has not seen the data after <time>{wall(run.trained_until!)}</time>.{" "}
        {seenBy.length
          ? `${listed(seenBy)} ${seenBy.length > 1 ? "have" : "has"}, so a choice made since then may score too well there.`
          : `No run has, so this is a fair test.${result ? "" : " It is fair only once: choose your run first."}`}
      </p>
      {Object.entries(result ?? {}).map(([target, judged], _, all) => (
        <div class={`verdict ${judged.outcome ?? "neutral"}`}>
          <p>
            {all.length > 1 && `${target}: `}
            {judged.verdict}
          </p>
          <ScoreTable judged={judged} />
        </div>
      ))}
      {result && (
        <p class="aside">
          Here PLS reads the tags unchecked, so a failing instrument costs it more than in the backtest.
        </p>
      )}
      <JobLine job={job} doing="Replaying the final period" onCancel={cancel} />
      <div class="row">
        {!result && !isUnderWay(job) && (
          <button onClick={() => start()}>Test run {run.number} on the final period</button>
        )}
        {isOutdated && <button onClick={() => start()}>Test it again, with the newer data</button>}
        {result && <FitOnEverything run={run} isMain />}
        {result && (
          <a class="button" href={path(`runs/${run.number}/pages/final`)} target="_blank">
            Open the test's report
          </a>
        )}
      </div>
    </>
  );
}

export function FinalPeriod({ finished }: { finished: Run[] }) {
  const [data, { settings }] = [useData(), useBench()];
  const [picked, setPicked] = useState("");
  const fresh = finished.filter((run) => hasDataAfter(data, run.trained_until!));
  const run = fresh.find((one) => String(one.number) === picked) ?? fresh.at(-1);
  return (
    <section id="final">
      <div class="row spread">
        <h2>The final period</h2>
        {run && (
          <Choice
            label="Run"
            value={String(run.number)}
            among={fresh.map((one) => String(one.number))}
            onPick={setPicked}
          />
        )}
      </div>
      {run ? (
        <FinalTest
          key={run.number}
          run={run}
          others={settings.runs.filter((one) => one !== run && sharesTarget(one, run))}
        />
      ) : (
        <p>
          Every run has seen all of the data. For a fair test, add newer exports on the Data page, and come back here
          before you fit again.
        </p>
      )}
    </section>
  );
}
