// Keep the newest data from every run and ranking. It can be a fair test only if that is done from the start.

import { useEffect } from "preact/hooks";
import { wall } from "../../shared/format.ts";
import { type Bench, set, useBench, useData } from "../bench.ts";
import { counted, millisecondsOf, written } from "../words.ts";

const keepBack = ({ edit, data }: Bench) =>
  edit("Keep a final period unseen", set("train_until", data!.final_period!.train_until));

/** Does so once for new settings, as soon as their target is known. Settings written by hand are left as they are. */
export function KeepBackAtFirst() {
  const bench = useBench();
  const { wants_final_period, runs, redo } = bench.settings;
  const isDue = wants_final_period && !runs.length && !redo && !!bench.data?.final_period;
  useEffect(() => void (isDue && keepBack(bench).catch(() => undefined)), [isDue]);
  return null;
}

export function KeepBack() {
  const bench = useBench();
  const offered = useData().final_period;
  const given = written(bench.settings.values.train_until);
  const until = given || offered?.train_until;
  if (!until) return null;
  const onChange = (isKept: boolean) =>
    bench.attempt(isKept ? keepBack(bench) : bench.edit("Use all the data", set("train_until")));
  return (
    <>
      <label class="check">
        <input type="checkbox" checked={!!given} onChange={(event) => onChange(event.currentTarget.checked)} />
        <span>
          Keep a final period unseen
          <span class="aside">
            The data after <time>{wall(until)}</time>
            {until === offered?.train_until && `, with ${counted(offered.results, "result")},`}{" "}
            {given ? "is" : "would be"} saved for one last test.
          </span>
        </span>
      </label>
      {offered && millisecondsOf(until) !== millisecondsOf(offered.train_until) && (
        <p class="aside" id="move-final">
          The newest {counted(offered.results, "result")} come after <time>{wall(offered.train_until)}</time>.{" "}
          <button onClick={() => onChange(true)}>Keep just those</button>
        </p>
      )}
    </>
  );
}
