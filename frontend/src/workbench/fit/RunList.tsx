// Every run, newest first, with what it changed and how it ended.

import { post } from "../../shared/api.ts";
import { Badge } from "../../shared/Badge.tsx";
import { duration } from "../../shared/format.ts";
import { asList, isTable, useBench } from "../bench.ts";
import { JobLine } from "../parts.tsx";
import { link } from "../places.ts";
import type { Run, Schema, Settings, SettingsValues, Standing } from "../replies.ts";
import { STANDINGS, written } from "../words.ts";

const itemsOf = (value: SettingsValues[string]) =>
  isTable(value) ? Object.entries(value).map(([key, one]) => `${key} = ${written(one)}`) : asList(value).map(written);

/** Says, option by option, how one set of settings differs from another. */
export function differences(before: SettingsValues, after: SettingsValues, schema: Schema): string[] {
  const options = [...new Set([...Object.keys(after), ...Object.keys(before)])].filter((name) => name !== "output");
  return options.flatMap((name) => {
    const [was, is] = [itemsOf(before[name]), itemsOf(after[name])];
    const [gained, lost] = [is.filter((one) => !was.includes(one)), was.filter((one) => !is.includes(one))];
    const isSingle = typeof (after[name] ?? before[name]) !== "object";
    const words = isSingle && gained.length ? gained : [...gained, ...lost.map((one) => `no longer ${one}`)];
    const more = words.length > 3 ? ` and ${words.length - 3} more` : "";
    return words.length ? [`${schema.properties[name]?.title ?? name}: ${words.slice(0, 3).join(", ")}${more}`] : [];
  });
}

/** A run names the folder that a source was pulled into, and not the source. */
function asFitted({ values, pulled_into }: Settings): SettingsValues {
  const { source: _, lab_source: __, ...rest } = values;
  const withFolder = (files: SettingsValues[string], folder?: string) =>
    folder ? [...asList(files), folder.replaceAll("\\", "/")] : files;
  return {
    ...rest,
    files: withFolder(values.files, pulled_into.source),
    lab: withFolder(values.lab, pulled_into.lab_source),
  };
}

function Outcome({ run }: { run: Run }) {
  const { path, attempt } = useBench();
  const act = (ending: string) => attempt(post(path(`runs/${run.number}/jobs/fit${ending}`), {}));
  if (run.job.state === "cancelled" || run.job.state === "absent")
    return (
      <div class="job">
        <Badge>Cancelled</Badge>
        <button onClick={() => act("")}>Start again</button>
      </div>
    );
  if (!run.outcomes)
    return <JobLine job={run.job} doing="Fitting" onCancel={() => act("/cancel")} onAgain={() => act("")} />;
  const order: Standing[] = ["worse", "same", "unclear", "better"];
  const { tone, words } = STANDINGS[order.find((one) => Object.values(run.outcomes!).includes(one))!];
  return (
    <>
      <Badge tone={tone}>{words}</Badge> <span class="aside">{duration(Math.ceil(run.seconds ?? 0))}</span>
    </>
  );
}

export function RunList({ compared, onCompare }: { compared: Run[]; onCompare: (run: Run, isIn: boolean) => void }) {
  const { name, schema, settings, path, attempt } = useBench();
  const { runs } = settings;
  return (
    <table id="runs">
      <thead>
        <tr>
          {["Compare", "Run", "What changed", "Outcome"].map((title) => (
            <th>{title}</th>
          ))}
          <td />
        </tr>
      </thead>
      <tbody>
        {runs
          .map((run, at) => {
            const changes = at ? differences(runs[at - 1]!.values, run.values, schema) : ["The first run"];
            const readsSameNames = !changes.some((one) => /^(Files|Lab):/.test(one));
            if (at && readsSameNames && runs[at - 1]!.files !== run.files) changes.push("The files have changed");
            return (
              <tr key={run.number}>
                <td>
                  <input
                    type="checkbox"
                    aria-label={`Compare run ${run.number}`}
                    disabled={!run.outcomes}
                    checked={compared.includes(run)}
                    onChange={(event) => onCompare(run, event.currentTarget.checked)}
                  />
                </td>
                <th scope="row" title={`Started ${run.started.replace("T", " ")}`}>
                  {run.outcomes ? (
                    <a href={link(name, "Understand", run.number)}>Run {run.number}</a>
                  ) : (
                    `Run ${run.number}`
                  )}
                </th>
                <td class="names aside">{changes.join(". ") || "The same settings"}</td>
                <td class="outcome">
                  <Outcome run={run} />
                </td>
                <td class="buttons">
                  {differences(asFitted(settings), run.values, schema).length > 0 && (
                    <button onClick={() => attempt(post(path(`runs/${run.number}/restore`), {}))}>
                      Use its settings
                    </button>
                  )}
                </td>
              </tr>
            );
          })
          .reverse()}
      </tbody>
    </table>
  );
}
