// The backtest's trend, and why the estimate was what it was at any moment of it.

import { useMemo, useState } from "preact/hooks";
import { get } from "../../shared/api.ts";
import { percent, significant, wall } from "../../shared/format.ts";
import { Shares } from "../../shared/Shares.tsx";
import { AMBER, BLUE, INK, PALE_BLUE } from "../../shared/trend/colours.ts";
import type { Line, Span, TrendContent } from "../../shared/trend/content.ts";
import { Trend } from "../../shared/trend/Trend.tsx";
import { useBench } from "../bench.ts";
import { useFetched } from "../loading.ts";
import { periodQuery, TimeView, useView, type View } from "../look/TimeView.tsx";
import { placeNear, valueInWords } from "../look/TrendStack.tsx";
import { Fault } from "../parts.tsx";
import type { Backtest, Explanation } from "../replies.ts";

/** A distrusted result is drawn within the others' range, so that a slipped decimal point does not flatten the plot. */
function contentOf(backtest: Backtest, view: View, grades: string[], at?: number): TrendContent {
  const { times, values, lower, upper, results } = backtest;
  const scale = [...lower, ...upper, ...results.values.filter((_, place) => !results.distrusted[place])].filter(
    (one) => one !== null,
  );
  const [low, high] = [Math.min(...scale), Math.max(...scale)];
  const markers = (isDistrusted: boolean) => ({
    times: results.times.filter((_, place) => results.distrusted[place] === isDistrusted),
    values: results.values
      .filter((_, place) => results.distrusted[place] === isDistrusted)
      .map((value) => value && Math.min(Math.max(value, low), high)),
  });
  const lines: Line[] = [
    { name: "Estimate", colour: BLUE, times, values, size: 1.5, style: grades.length ? "stepped" : "solid" },
    { name: "Measured", colour: INK, style: "dots", size: results.times.length > 500 ? 3 : 6, ...markers(false) },
    { name: "Distrusted result", colour: AMBER, style: "rings", ...markers(true) },
  ];

  function describe(time: number, reach: number): string {
    const [step, result] = [placeNear(backtest, time, Infinity), placeNear(results, time, reach)];
    const said = [
      step !== undefined && `${view.clock(times[step]!)}: the estimate is ${valueInWords(values[step]!, grades)}.`,
      result !== undefined && `The result is ${valueInWords(results.values[result]!, grades)}.`,
    ];
    return said.filter(Boolean).join(" ");
  }

  return {
    span: backtest.span,
    bands: [
      {
        name: `${percent(backtest.coverage)} interval`,
        colour: PALE_BLUE,
        times,
        lower,
        upper,
        isStepped: grades.length > 0,
      },
    ],
    lines: lines.filter((line) => line.times.length),
    shades: at === undefined ? [] : [{ name: "The moment explained", colour: INK, spans: [[at, at]] }],
    levels: [],
    categories: grades,
    describe,
  };
}

interface Shown {
  run: number;
  target: string;
}

export function BacktestTrend(props: Shown & { grades: string[]; at?: number; onPick: (time: number) => void }) {
  const { run, target, grades, at, onPick } = props;
  const { path, data } = useBench();
  const [whole, setWhole] = useState<Span>([0, 1]);
  const view = useView(whole, data?.timezone ?? "UTC", ...useState<Span | undefined>());
  const { value, fault, isCurrent } = useFetched(
    () => get<Backtest>(path(`runs/${run}/backtest`), { target, ...periodQuery(view) }),
    [view.span],
  );
  if (value && value.span[1] !== whole[1]) setWhole(value.span);
  const content = useMemo(() => value && contentOf(value, view, grades, at), [value, at, view.timeZone]);
  const [from, to] = view.shown;
  return (
    <section id="backtest" aria-busy={!isCurrent}>
      <Fault text={fault?.message} />
      {content && (
        <TimeView
          view={view}
          tools={
            <label class="inline slider">
              Moment
              <input
                type="range"
                max={200}
                value={(200 * ((at ?? to) - from)) / (to - from)}
                aria-valuetext={view.clock(at ?? to)}
                onInput={(event) => onPick(from + (event.currentTarget.valueAsNumber * (to - from)) / 200)}
              />
            </label>
          }
        >
          <Trend
            content={content}
            timeZone={view.timeZone}
            label={`The backtest of ${target}`}
            zoom={view}
            onPick={onPick}
            hint="Each estimate used only what was known at its time. Click any moment to see why, and drag to zoom."
          />
        </TimeView>
      )}
    </section>
  );
}

const LATEST = 8e12;

export function Why({ run, target, at = LATEST }: Shown & { at?: number }) {
  const { path } = useBench();
  const { value, fault, isCurrent } = useFetched(
    () => get<Explanation>(path(`runs/${run}/explanation`), { target, at: Math.round(at) }),
    [at],
  );
  return (
    <section id="why" aria-busy={!isCurrent}>
      <h2>Why this estimate</h2>
      <Fault text={fault?.message} />
      {!value && !fault && <progress aria-label="Explaining" />}
      {value && (
        <>
          <p>
            At <time>{wall(value.time)}</time> it was {significant(value.estimate, 4)}. With every tag at its usual
            level it would be {significant(value.base, 4)}.
          </p>
          <Shares terms={value} readingWord="at" />
          <p class="aside">
            The tags' shares are the final sensor's. “Backtest's model” is how the model of that time, with its lab
            feedback, differed from it.
          </p>
        </>
      )}
    </section>
  );
}
