// Step 5: start a run, and compare it with the earlier ones.

import { useState } from "preact/hooks";
import { post } from "../../shared/api.ts";
import { useSubmit } from "../../shared/forms.tsx";
import { useBench, useData } from "../bench.ts";
import { OptionField } from "../options/OptionField.tsx";
import { NameLists, OptionGroup } from "../options/OptionGroups.tsx";
import { Empty, Fault } from "../parts.tsx";
import type { Run } from "../replies.ts";
import { Comparing } from "./Comparing.tsx";
import { FinalPeriod } from "./FinalPeriod.tsx";
import { KeepBack } from "./KeepBack.tsx";
import { RunList } from "./RunList.tsx";

const MOST_COMPARED = 8;
const SET_ELSEWHERE = ["target", "method", "flowsheet", "batch", "phase"];

function Start() {
  const { settings, path } = useBench();
  const { values } = settings;
  const { has_report_times } = useData();
  const [asksForDelay] = useState(!values.flowsheet && !has_report_times && values.lab_delay === undefined);
  const form = useSubmit(async () => void (await post(path("runs"), {})));
  return (
    <section id="start" class="side">
      <h2>A new run</h2>
      {asksForDelay && <OptionField name="lab_delay" />}
      {!values.flowsheet && (
        <OptionField
          name="method"
          help="The default blends several models. Choose compact for one that a control system runs exactly."
        />
      )}
      <KeepBack />
      <form onSubmit={form.onSubmit}>
        <button class="main" aria-disabled={form.isBusy}>
          Fit
        </button>
      </form>
      <Fault text={form.answer?.text} />
    </section>
  );
}

export function FitPage() {
  const { settings, schema } = useBench();
  const [choices, setChoices] = useState(new Map<number, boolean>());
  if (!settings.values.target && !settings.values.flowsheet)
    return (
      <Empty title="There is no target yet" to="Data">
        Choose the quality to estimate first.
      </Empty>
    );
  const finished = settings.runs.filter((run) => run.outcomes);
  const targetsOf = (run?: Run) => JSON.stringify(Object.keys(run?.outcomes ?? {}));
  const alike = finished.filter((run) => targetsOf(run) === targetsOf(finished.at(-1)));
  const compared = finished.filter((run) => choices.get(run.number) ?? alike.slice(-MOST_COMPARED).includes(run));
  return (
    <div class="with-side">
      <Start />
      <div>
        <section>
          <h2>Runs</h2>
          {settings.runs.length ? (
            <RunList
              compared={compared}
              onCompare={(run, isIn) => setChoices(new Map(choices).set(run.number, isIn))}
            />
          ) : (
            <p>
              There is none yet. A fit tests the sensor on results that it has not seen, beside the lab alone and PLS.
              It runs in the background, so you can go on working.
            </p>
          )}
        </section>
        <Comparing runs={compared} />
        {alike.length > 0 && !settings.values.flowsheet && <FinalPeriod finished={alike} />}
        <section>
          <h2>All options</h2>
          {schema["x-groups"]
            .filter((group) => !["Files", "Reading"].includes(group))
            .map((group) => (
              <OptionGroup group={group} without={SET_ELSEWHERE} />
            ))}
        </section>
      </div>
      <NameLists />
    </div>
  );
}
