// Step 7: take a run away as files, as code or as a service, or watch it in the dashboard.

import { useState } from "preact/hooks";
import { get } from "../../shared/api.ts";
import { wall } from "../../shared/format.ts";
import { Field, useSubmit } from "../../shared/forms.tsx";
import { useBench } from "../bench.ts";
import { FitOnEverything } from "../fit/FinalPeriod.tsx";
import { differences } from "../fit/RunList.tsx";
import { isUnderWay, useStudy } from "../loading.ts";
import { Choice, Fault, JobLine } from "../parts.tsx";
import type { Run, SettingsValues } from "../replies.ts";
import { RunChoice } from "../RunChoice.tsx";

const DIALECTS: Record<string, string> = {
  iec: "Structured Text (IEC 61131-3)",
  siemens: "Siemens SCL",
  rockwell: "Rockwell Logix",
  c: "C",
};

function Files({ run }: { run: Run }) {
  const { name, path } = useBench();
  const folder = `runs/${name}/${String(run.number).padStart(3, "0")}`;
  return (
    <section>
      <h2>The sensor and its report</h2>
      <p>The sensor is one file, which runs no code when it is opened. The report is one page that works offline.</p>
      <div class="row">
        {["sensor", "report"].map((kind) => (
          <a class="button" href={path(`runs/${run.number}/files/${kind}`)} download>
            Download the {kind}
          </a>
        ))}
      </div>
      <p class="aside">In the project's folder, this command fits the same sensor, if the exports are unchanged:</p>
      <pre>lablag fit --settings "{folder}/settings.toml"</pre>
    </section>
  );
}

function Code({ run }: { run: Run }) {
  const { path } = useBench();
  const { job, result, start, cancel } = useStudy(run.number, "export");
  const targets = Object.keys(run.outcomes ?? {});
  const [target, setTarget] = useState(targets[0] ?? "");
  const [dialect, setDialect] = useState("iec");
  if (run.values.batch)
    return (
      <section id="code">
        <h2>Code for the control system</h2>
        <p>The function block does not follow batches, so there is no code for this sensor. Run it as a service.</p>
      </section>
    );
  return (
    <section id="code">
      <h2>Code for the control system</h2>
      <p>
        A function block for a DCS or PLC, with a coefficient sheet and test vectors.
        {run.method !== "compact" &&
          " It holds a compact sensor, which is fitted for it and has a backtest of its own."}
      </p>
      <div class="row">
        <Choice label="Target" value={target} among={targets} onPick={setTarget} />
        <label class="inline">
          Language
          <select value={dialect} onChange={(event) => setDialect(event.currentTarget.value)}>
            {Object.entries(DIALECTS).map(([value, title]) => (
              <option value={value}>{title}</option>
            ))}
          </select>
        </label>
        <button aria-disabled={isUnderWay(job)} onClick={() => start({ target, dialect })}>
          Write the code
        </button>
      </div>
      <JobLine job={job} doing="Writing the code" onCancel={cancel} />
      {result && (
        <div class={`verdict ${result.outcome}`}>
          <p>{result.verdict}</p>
          <p class="aside">
            {result.target}, as {DIALECTS[result.dialect]}: {result.files.join(", ")}
          </p>
          <a class="button main" href={path(`runs/${run.number}/files/code`)} download>
            Download the code
          </a>
        </div>
      )}
    </section>
  );
}

function Service({ run }: { run: Run }) {
  const { data, path } = useBench();
  const form = useSubmit(async (typed) => {
    const [timezone, opcua_url] = ["timezone", "url"].map((field) => typed(field).trim() || undefined);
    const { text } = await get<{ text: string }>(path(`runs/${run.number}/service-settings`), { timezone, opcua_url });
    const href = URL.createObjectURL(new Blob([text]));
    Object.assign(document.createElement("a"), { href, download: "plant.toml" }).click();
  });
  return (
    <section id="service">
      <h2>Run it as a service</h2>
      <p>
        Put these settings beside the downloaded sensor, and start them with <code>lablag serve plant.toml</code>. They
        write nothing to the plant until you say so.
      </p>
      <form class="row" onSubmit={form.onSubmit}>
        <Field
          label="The plant's time zone"
          name="timezone"
          required
          defaultValue={data?.timezone ?? Intl.DateTimeFormat().resolvedOptions().timeZone}
        />
        <Field label="OPC UA server, if there is one" name="url" placeholder="opc.tcp://host:4840" wide />
        <button>Download plant.toml</button>
      </form>
      <Fault text={form.answer?.text} />
    </section>
  );
}

function Replay({ run }: { run: Run }) {
  const { job, start, cancel } = useStudy(run.number, "replay");
  return (
    <section id="replay">
      <h2>Watch it in the dashboard</h2>
      <p>The real service plays the newest data quickly, so that you see what an operator would.</p>
      {job?.address ? (
        <>
          <div class="row">
            <a class="button main" href={job.address} target="_blank">
              Open the dashboard
            </a>
            <button onClick={cancel}>Stop the replay</button>
          </div>
          {job.is_twin && (
            <p class="aside">This run has seen all of the data, so a twin without the last fifth plays that fifth.</p>
          )}
        </>
      ) : (
        <>
          <JobLine job={job} doing="Starting the replay" onCancel={cancel} />
          {!isUnderWay(job) && <button onClick={() => start()}>Start a replay</button>}
        </>
      )}
    </section>
  );
}

/** A run's settings, without those that say how much data it had. */
const recipeOf = ({ values }: Run): SettingsValues => ({ ...values, files: [], lab: [], train_until: "" });

export function DeployPage({ run }: { run: Run }) {
  const { settings, schema } = useBench();
  const doubted = settings.runs.findLast(
    (one) =>
      one.final_outcomes?.some((outcome) => outcome && outcome !== "better") &&
      !differences(recipeOf(one), recipeOf(run), schema).length,
  );
  const lacksFinalPeriod = !!run.values.train_until;
  const isBeaten = Object.values(run.outcomes ?? {}).some((outcome) => outcome !== "better");
  return (
    <>
      <section class={`verdict ${lacksFinalPeriod || isBeaten || doubted ? "unclear" : "better"}`}>
        <div class="row spread">
          <h2>Run {run.number}</h2>
          <RunChoice run={run} step="Deploy" />
        </div>
        <p>
          {isBeaten
            ? "It does not clearly beat every baseline. Read its verdict before you rely on it. "
            : "It beats every baseline in its backtest. "}
          It has learned from the data up to <time>{wall(run.trained_until!)}</time>
          {lacksFinalPeriod && ", and not from the final period. A sensor for the plant should learn from that too"}.
        </p>
        {doubted && (
          <p id="doubted">
            On the final period, these settings (run {doubted.number}) did not clearly beat every baseline.
          </p>
        )}
        {lacksFinalPeriod && <FitOnEverything run={run} isMain />}
      </section>
      <div class="columns cards">
        <Files run={run} />
        {!run.values.flowsheet && <Code run={run} />}
        <Service run={run} />
        <Replay run={run} />
      </div>
    </>
  );
}
