// Move one tag, and see how the estimate would answer.

import { useMemo, useState } from "preact/hooks";
import { get } from "../../shared/api.ts";
import { duration, signed, significant } from "../../shared/format.ts";
import { BLUE, GREY } from "../../shared/trend/colours.ts";
import type { TrendContent } from "../../shared/trend/content.ts";
import { Trend } from "../../shared/trend/Trend.tsx";
import { asTable, useBench } from "../bench.ts";
import { useFetched } from "../loading.ts";
import { TextBox } from "../options/OptionField.tsx";
import { Choice, Fault } from "../parts.tsx";
import type { Run, Summary, WhatIf as Response } from "../replies.ts";

const NOTCHES = 10; // of the slider, to each usual move

function contentOf({ times, estimate, without_moves }: Response): TrendContent {
  return {
    span: [times[0]!, times.at(-1)!],
    lines: [
      { name: "With the move", colour: BLUE, times, values: estimate, style: "solid" },
      { name: "Without it", colour: GREY, times, values: without_moves, style: "dotted" },
    ],
    bands: [],
    shades: [],
    levels: [],
    categories: [],
    describe: () => "",
  };
}

function Move({ run, target, tag, usual }: { run: number; target: string; tag: string; usual: number }) {
  const { path, data } = useBench();
  const { levels = [], unit = "" } = data?.tags.find((one) => one.name === tag) ?? {};
  const [move, setMove] = useState(levels.at(-1) ?? String(usual));
  const query = levels.length ? { level: move } : { by: move.replace(",", ".") };
  const { value, fault, isCurrent } = useFetched(
    () => get<Response>(path(`runs/${run}/what-if`), { target, tag, ...query }),
    [move],
  );
  const content = useMemo(() => value && contentOf(value), [value]);
  return (
    <div aria-busy={!isCurrent}>
      {levels.length ? (
        <Choice label="Change it to" value={move} among={levels} onPick={setMove} />
      ) : (
        <div class="inline slider">
          <input
            type="range"
            aria-label="Size of the step"
            min={-3 * NOTCHES}
            max={3 * NOTCHES}
            value={(NOTCHES * Number(move)) / usual}
            aria-valuetext={move}
            onInput={(event) => setMove(significant((event.currentTarget.valueAsNumber * usual) / NOTCHES, 3))}
          />
          <TextBox label="Step" text={move} onText={setMove} />
          <span class="aside">{unit}</span>
        </div>
      )}
      <Fault text={fault?.message} />
      {value && content && (
        <>
          <p role="status">
            The estimate would move by <strong>{signed(value.estimate.at(-1)! - value.without_moves.at(-1)!)}</strong>{" "}
            within {duration((value.times.at(-1)! - value.times[0]!) / 1000)}.
          </p>
          {value.reasons.length > 0 && <p class="callout">Take care: {value.reasons.join("; ")}.</p>}
          <Trend
            content={content}
            timeZone={data?.timezone ?? "UTC"}
            label="The response to the move"
            hint="From the end of training, with all other tags held. It shows the model, which need not be the plant."
          />
        </>
      )}
    </div>
  );
}

export function WhatIf({ run, target, summary }: { run: Run; target: string; summary: Summary }) {
  const responses = summary.targets[target]!.responses.toSorted((a, b) => Math.abs(b.effect) - Math.abs(a.effect));
  const derived = asTable(run.values.derived);
  const { path, data } = useBench();
  const measured = data?.tags.map((tag) => tag.name);
  // A batch's name, age and totals are nothing that an operator can move.
  const isOfBatch = (tag: string) => !!run.values.batch && (tag === run.values.batch || !measured?.includes(tag));
  const among = [...new Set([...responses.map((one) => one.tag), ...summary.tags])].filter(
    (tag) => !derived.has(tag) && !isOfBatch(tag),
  );
  const [tag, setTag] = useState(among[0] ?? "");
  const spreads = useFetched(() => get<Record<string, number>>(path(`runs/${run.number}/spreads`)), [run.number]);
  const usual = Number((spreads.value?.[tag] || 1).toPrecision(1));
  return (
    <section id="what-if">
      <div class="row spread">
        <h2>What if it moved</h2>
        <Choice label="Tag" value={tag} among={among} onPick={setTag} />
      </div>
      <Fault text={spreads.fault?.message} />
      {spreads.value && <Move key={tag} run={run.number} target={target} tag={tag} usual={usual} />}
    </section>
  );
}
