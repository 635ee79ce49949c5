// Step 1: the files, how each was read, and the target.

import { get } from "../../shared/api.ts";
import { duration, wall } from "../../shared/format.ts";
import {
  add,
  asList,
  asTable,
  type Change,
  isTable,
  names,
  remove,
  set,
  setEntry,
  settingsPath,
  useBench,
} from "../bench.ts";
import { KeepBack } from "../fit/KeepBack.tsx";
import { openOnKey } from "../keyboard.ts";
import { Chips, OptionField } from "../options/OptionField.tsx";
import { NameLists, OptionGroup } from "../options/OptionGroups.tsx";
import { Fault, JobLine, StepLink } from "../parts.tsx";
import type { Data, Problem, Schema, SettingsValues } from "../replies.ts";
import { counted, forTheScreen, optionsNamedIn } from "../words.ts";
import { DemoOffer, Files } from "./Files.tsx";

const [MOST_FILES_SHOWN, MOST_GRADES_SHOWN] = [20, 20];
const SHOWN_BELOW = ["files", "lab", "target", "lab_delay", "flowsheet"];

/** Why the files could not be read, with a button for each answer that would settle it. */
function Question({ problem }: { problem: Problem }) {
  const { name, schema, data, edit, attempt } = useBench();
  const { error, question, answers = [], option } = problem;
  // The message tells the user to give these, so their fields are put at hand.
  const named = question ? [] : optionsNamedIn(error ?? "", schema);
  const fields = [...new Set([option, ...named])].filter(
    (one) => one && !SHOWN_BELOW.includes(one) && !(data && one === "grades"),
  );

  function changesFor(options: SettingsValues) {
    return Object.entries(options).flatMap(([key, value]) => {
      if (isTable(value)) return Object.entries(value).map(([entry, one]) => setEntry(key, entry, one));
      const isAdded = Array.isArray(value) && key !== "target" && !schema.properties[key]?.additionalProperties;
      return isAdded ? asList(value).map((one) => add(key, one)) : [set(key, value)];
    });
  }

  return (
    <section id="question" class={question ? "verdict unclear" : "verdict"}>
      <h2>{question ? "A question about the files" : "The files cannot be used yet"}</h2>
      {question ? <p role="alert">{question}</p> : <Fault text={error} />}
      <div class="row">
        {answers.map(({ label, options }) => (
          <button onClick={() => attempt(edit(label, ...changesFor(options)))}>{label}</button>
        ))}
        {!question && !data && (
          <button onClick={() => attempt(get(settingsPath(name), { again: true }))}>Try again</button>
        )}
      </div>
      {fields.map((one) => (
        <OptionField key={one} name={one!} />
      ))}
    </section>
  );
}

/** What was set for a target goes with it, or a fit would refuse the name that is left behind. */
function dropping(target: string, values: SettingsValues, schema: Schema): Change[] {
  const byTarget = Object.keys(values).filter(
    (option) =>
      /^\[?TARGET=/.test(schema.properties[option]?.["x-metavar"] ?? "") && asTable(values[option]).has(target),
  );
  const rejected = names(values.skip).filter((entry) => entry.slice(0, entry.lastIndexOf("=") + 1) === `${target}=`);
  return [
    remove("target", target),
    ...byTarget.map((option) => setEntry(option, target)),
    ...rejected.map((entry) => remove("skip", entry)),
  ];
}

function ColumnChoice({ option, title, none, data }: { option: string; title: string; none: string; data: Data }) {
  const { settings, edit, attempt } = useBench();
  const [chosen = ""] = names(settings.values[option]);
  const taken = ["target", "batch", "phase"].flatMap((one) => (one === option ? [] : names(settings.values[one])));
  const among = new Set([...data.tags.map((tag) => tag.name).filter((one) => !taken.includes(one)), chosen]);

  function pick(column: string) {
    // A phase belongs to a batch, and so goes with it.
    const changes = column ? [set(option, column)] : [...new Set(["phase", option])].map((one) => set(one));
    attempt(edit(`${title}: ${column || "none"}`, ...changes));
  }

  return (
    <div class="option">
      <label for={`pick-${option}`}>{title}</label>
      <select
        id={`pick-${option}`}
        value={chosen}
        onKeyDown={openOnKey}
        onChange={(event) => pick(event.currentTarget.value)}
      >
        <option value="">{none}</option>
        {[...among].filter(Boolean).map((name) => (
          <option value={name}>{name}</option>
        ))}
      </select>
    </div>
  );
}

function Target({ data }: { data?: Data }) {
  const { settings, schema, edit, attempt } = useBench();
  const chosen = names(settings.values.target);
  const groups = { lab: "In the lab's files", process: "In the process files" };
  const inWords = data?.target_choices.filter((one) => chosen.includes(one.name) && one.levels.length > 0) ?? [];
  const wordsHeld = inWords.map(
    ({ name, levels }) => `${name} is in words: ${levels.slice(0, MOST_GRADES_SHOWN).join(", ")}.`,
  );
  const needsDelay = !!data && !data.has_report_times && settings.values.lab_delay === undefined;
  return (
    <section id="target">
      <h2>What to estimate</h2>
      {settings.values.flowsheet ? (
        <p>The flowsheet's duties are the targets, so no lab is needed.</p>
      ) : (
        <div class="options">
          <div class="option">
            <label for="pick-target">Target</label>
            <select
              id="pick-target"
              disabled={!data}
              value=""
              onKeyDown={openOnKey}
              onChange={({ currentTarget: { value } }) => attempt(edit(`Estimate ${value}`, add("target", value)))}
            >
              <option value="">{chosen.length ? "Add another" : "Choose the quality"}</option>
              {Object.entries(groups).map(([role, title]) => {
                const own = data?.target_choices.filter((one) => one.role === role && !chosen.includes(one.name)) ?? [];
                return own.length ? (
                  <optgroup label={title}>
                    {own.map(({ name, count }) => (
                      <option value={name}>
                        {name} ({counted(count, "value")})
                      </option>
                    ))}
                  </optgroup>
                ) : null;
              })}
            </select>
            <Chips
              items={chosen.map((one) => [
                one,
                () => attempt(edit(`Stop estimating ${one}`, ...dropping(one, settings.values, schema))),
              ])}
            />
          </div>
          <OptionField
            name="lab_delay"
            help={
              data?.has_report_times
                ? "The lab's file has report times, so this is needed only for results without one."
                : "The time from taking a sample to getting its result, such as 2h or 45min."
            }
          />
        </div>
      )}
      {data && !settings.values.flowsheet && (
        <div class="options">
          <ColumnChoice option="batch" title="Column of batches" none="None: it runs continuously" data={data} />
          {settings.values.batch && <ColumnChoice option="phase" title="Column of phases" none="None" data={data} />}
        </div>
      )}
      {inWords.length > 0 && (
        <OptionField
          name="grades"
          help={`${wordsHeld.join(" ")} List the grades from the lowest to the highest, with commas.`}
        />
      )}
      {data && chosen.length > 0 && <KeepBack />}
      {data && !data.problem && (settings.values.flowsheet || (chosen.length > 0 && !needsDelay)) && (
        <StepLink to="Look">Next: look at the data</StepLink>
      )}
    </section>
  );
}

function AsRead({ data }: { data: Data }) {
  const { schema } = useBench();
  const unshown = data.files.length - MOST_FILES_SHOWN;
  return (
    <section id="as-read">
      <h2>How the files were read</h2>
      <p>
        {counted(data.tags.length, "tag")} and {counted(data.rows, "row")}, from <time>{wall(data.start)}</time> to{" "}
        <time>{wall(data.end)}</time> {data.timezone && `(${data.timezone}) `}at a usual step of{" "}
        {duration(data.period_s)}.
      </p>
      {data.notes.map((note) => (
        <p class="callout">{forTheScreen(note, schema)}</p>
      ))}
      {data.files.slice(0, MOST_FILES_SHOWN).map(({ file, role, read_as, preview }) => (
        <>
          <h3>
            {file} <span class="aside">{role === "lab" ? "lab results" : "process readings"}</span>
          </h3>
          <p class="aside">{read_as}</p>
          <div class="preview" tabIndex={0} role="group" aria-label={`The first rows of ${file}`}>
            <table>
              <thead>
                <tr>
                  {preview.columns.map((column) => (
                    <th>{column}</th>
                  ))}
                </tr>
              </thead>
              <tbody>
                {preview.rows.map((row) => (
                  <tr>
                    {row.map((cell) => (
                      <td>{cell.replace(/^(\d{4}-\d\d-\d\d)T/, "$1 ")}</td>
                    ))}
                  </tr>
                ))}
              </tbody>
            </table>
          </div>
        </>
      ))}
      {unshown > 0 && <p class="aside">And {counted(unshown, "more file")}.</p>}
    </section>
  );
}

export function DataPage() {
  const { data, settings } = useBench();
  const hasFiles = names(settings.values.files).length > 0 || !!settings.values.source;
  const hasFailed = settings.reading.state === "failed";
  return (
    <>
      {(hasFailed || data?.problem) && <Question problem={data?.problem ?? settings.reading} />}
      <div class="columns">
        <Files />
        <div>
          {hasFiles ? <Target data={data} /> : <DemoOffer />}
          {!hasFiles && (names(settings.values.lab).length > 0 || settings.values.lab_source) && (
            <p class="callout">Only the lab's results are chosen. Add the historian's export too.</p>
          )}
        </div>
      </div>
      {!data && !hasFailed && settings.reading.state !== "absent" && (
        <section>
          <JobLine job={settings.data ? { state: "running" } : settings.reading} doing="Reading the files" />
        </section>
      )}
      {data && <AsRead data={data} />}
      {hasFiles && (
        <section>
          <OptionGroup group="Reading" title="Something was read wrongly? Change how files are read" />
        </section>
      )}
      <NameLists />
    </>
  );
}
