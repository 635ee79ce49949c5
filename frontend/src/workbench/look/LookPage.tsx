// Step 2: trends of any tags beside the lab's results, and how one tag relates to the target.

import { useState } from "preact/hooks";
import { get } from "../../shared/api.ts";
import { duration } from "../../shared/format.ts";
import { useBench, useData } from "../bench.ts";
import { useFetched } from "../loading.ts";
import { Choice, Fault } from "../parts.tsx";
import type { Relation, Tag } from "../replies.ts";
import { counted } from "../words.ts";
import { PointPlot } from "./PointPlot.tsx";
import { type Stack, useStack } from "./stack.ts";
import { TagList } from "./TagList.tsx";
import { TrendStack } from "./TrendStack.tsx";

const LAG_UNITS = [
  [86400, "days"],
  [3600, "hours"],
  [60, "minutes"],
  [1, "seconds"],
] as const;

function RelationPlots({ tag, target }: { tag: Tag; target: string }) {
  const { settings, path } = useBench();
  const grades = useData().targets[target]?.grades;
  const [lag_s, setLag] = useState<number>();
  const { value, fault } = useFetched(
    () => get<Relation>(path("relation"), { tag: tag.name, target, lag_s }),
    [settings.revision, lag_s],
  );
  if (!value) return <Fault text={fault?.message} />;
  const { lags_s, correlations } = value;
  const at = Math.max(0, lags_s.indexOf(lag_s ?? value.lag_s));
  const [unit, unitName] = LAG_UNITS.find(([seconds]) => lags_s.at(-1)! >= 3 * seconds) ?? LAG_UNITS[3];
  return (
    <>
      <div class="pair">
        <PointPlot
          x={lags_s.map((lag) => lag / unit)}
          y={correlations}
          marked={at}
          yRange={[-1, 1]}
          xTitle={`Lag before the sample, in ${unitName}`}
          yTitle="Correlation with the lab's results"
        />
        <PointPlot
          x={value.readings}
          y={value.values}
          xWords={tag.levels}
          yWords={grades}
          xTitle={`${tag.name}, ${value.lag_s ? `${duration(value.lag_s)} before` : "at"} the sample`}
          yTitle={target}
        />
      </div>
      <label class="inline slider">
        Lag
        <input
          type="range"
          max={lags_s.length - 1}
          value={at}
          aria-valuetext={duration(lags_s[at]!)}
          onInput={(event) => setLag(lags_s[event.currentTarget.valueAsNumber])}
        />
        <span>
          {duration(lags_s[at]!)}: a correlation of {correlations[at]?.toFixed(2)} over{" "}
          {counted(value.values.length, "result")}
        </span>
      </label>
    </>
  );
}

function Relations({ stack: { shown, target, marks } }: { stack: Stack }) {
  const among = shown.map((tag) => tag.name);
  const [picked, setPicked] = useState<{ name: string; newest?: string }>();
  // A tag that has just been added to the stack is the one of interest.
  const tag = shown.find((one) => one.name === picked?.name && picked.newest === among.at(-1)) ?? shown.at(-1);
  if (!tag || target === undefined) return null;
  return (
    <section id="relation">
      <div class="row spread">
        <h2>Against the target</h2>
        <Choice
          label="Tag"
          value={tag.name}
          among={among}
          onPick={(name) => setPicked({ name, newest: among.at(-1) })}
        />
      </div>
      {marks.remarksOn(tag.name).map(({ why }) => (
        <p class="callout">{why}</p>
      ))}
      <RelationPlots key={`${tag.name} ${target}`} tag={tag} target={target} />
    </section>
  );
}

export function LookPage() {
  const stack = useStack();
  return (
    <div class="with-side">
      <TagList stack={stack} />
      <div>
        <TrendStack
          stack={stack}
          hint="Drag to zoom, and double-click to see all. Ctrl and the wheel zoom; Shift and the wheel pan."
        />
        <Relations stack={stack} />
      </div>
    </div>
  );
}
