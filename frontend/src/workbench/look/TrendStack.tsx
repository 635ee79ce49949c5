// The lab's results and some tags, one above another on one time axis.

import { useMemo } from "preact/hooks";
import { request, withQuery } from "../../shared/api.ts";
import { significant } from "../../shared/format.ts";
import { BLUE, GREY, INK, RED } from "../../shared/trend/colours.ts";
import { type Line, nearest, type Shade, type Span, type TrendContent } from "../../shared/trend/content.ts";
import { Legend, Trend } from "../../shared/trend/Trend.tsx";
import { useBench, useData } from "../bench.ts";
import { useFetched } from "../loading.ts";
import { Choice, Fault, TagName } from "../parts.tsx";
import type { Results, Series, Tag } from "../replies.ts";
import type { Stack } from "./stack.ts";
import { Remarks } from "./TagList.tsx";
import { periodQuery, TimeView, type View } from "./TimeView.tsx";

const NO_SERIES: Series = { times: [], values: [] };
const FEW_READINGS = 80; // with no more in view, each is drawn as a dot too

export interface Brushed {
  span: Span;
  tag: string;
}

interface StackProps {
  stack: Stack;
  hint: string;
  brushed?: Brushed;
  onBrush?: (brushed: Brushed) => void;
  /** It is given the result's place in the list. */
  onResult?: (at: number) => void;
}

export function placeNear({ times, values }: Series, time: number, reach: number): number | undefined {
  const places = [...times.keys()].filter((at) => values[at] !== null);
  return nearest(places, (at) => times[at]!, time, reach);
}

export const valueInWords = (value: number, words: string[]) => words[Math.round(value) - 1] ?? significant(value, 5);

function stripContent(view: View, series: Series, lines: Line[], words: string[], shades: Shade[], more?: string[]) {
  function describe(time: number, reach: number): string {
    const at = placeNear(series, time, more ? 2 * reach : 20 * reach);
    const under = shades.filter(({ spans }) => spans.some(([from, to]) => from <= time && time <= to));
    const reading = at !== undefined && `${view.clock(series.times[at]!)}: ${valueInWords(series.values[at]!, words)}`;
    return [reading, at !== undefined && more?.[at], ...under.map((one) => one.name?.toLowerCase())]
      .filter(Boolean)
      .join(", ");
  }
  const content: TrendContent = { span: view.whole, bands: [], lines, shades, levels: [], categories: words, describe };
  return content;
}

/** A rejected result is drawn at the edge of the others' range, so that its typo no longer flattens the plot. */
function resultLines({ times, values, left_out }: Results): Line[] {
  const others = values.filter((value, at): value is number => value !== null && left_out[at] !== "rejected");
  const [low, high] = [Math.min(...others), Math.max(...others)];
  const clipped = values.map((value) =>
    value === null || !others.length ? value : Math.min(Math.max(value, low), high),
  );
  const line = (name: string, colour: string, style: Line["style"], isIn: (why: string) => boolean): Line => ({
    name,
    colour,
    style,
    size: times.length > 500 ? 4 : 6,
    times: times.filter((_, at) => isIn(left_out[at]!)),
    values: clipped.filter((_, at) => isIn(left_out[at]!)),
  });
  return [
    line("Lab result", INK, "dots", (why) => !why),
    line("Not used", GREY, "dots", (why) => !!why && why !== "rejected"),
    line("Rejected", RED, "rings", (why) => why === "rejected"),
  ];
}

function tagLines(series: Series, tag: Tag): Line[] {
  const line: Line = { ...series, colour: BLUE, size: 1, style: tag.levels.length ? "stepped" : "solid" };
  return [
    line,
    { ...(series.times.length <= FEW_READINGS ? series : NO_SERIES), colour: BLUE, size: 5, style: "dots" },
  ];
}

export function TrendStack({ stack, hint, brushed, onBrush, onResult }: StackProps) {
  const { view, shown, marks, target, results } = stack;
  const { settings, path } = useBench();
  const data = useData();
  const tags = shown.map((tag) => tag.name);

  async function load() {
    const how = { method: "POST", body: JSON.stringify({ tags }) };
    const lines = await request<Series[]>(withQuery(path("trends"), periodQuery(view)), 60, how);
    return new Map(lines.map((line, at) => [tags[at]!, line]));
  }
  const trends = useFetched(load, [settings.revision, tags, view.span]);

  const strips = useMemo(() => {
    const selection = brushed ? [{ colour: "#1f66b026", spans: [brushed.span] }] : [];
    const shades = (name: string) => [...marks.shadesOn(name), ...selection];
    const ofTags = shown.map((tag) => {
      const series = trends.value?.get(tag.name) ?? NO_SERIES;
      const words = tag.levels.length <= 20 ? tag.levels : [];
      return { tag, isLab: false, content: stripContent(view, series, tagLines(series, tag), words, shades(tag.name)) };
    });
    if (target === undefined || !results) return ofTags;
    const { unit = "", grades = [] } = data.targets[target] ?? {};
    const content = stripContent(view, results, resultLines(results), grades, shades(target), results.left_out);
    return [
      { tag: { name: target, unit, description: "lab results", levels: grades }, isLab: true, content },
      ...ofTags,
    ];
  }, [trends.value, results, marks.shadesOn, brushed, JSON.stringify(tags), target]);

  function pickResult(time: number, reach: number) {
    const at = results && placeNear(results, time, 2 * reach);
    if (at !== undefined) onResult?.(at);
  }

  const key = {
    bands: [],
    levels: [],
    lines: strips.flatMap(({ content }) => content.lines.filter((line) => line.times.length)),
    shades: [...new Map(strips.flatMap(({ content }) => content.shades.map((one) => [one.name, one]))).values()],
  };
  const tools = <Choice label="Target" value={target ?? ""} among={stack.targets} onPick={stack.setTarget} />;
  return (
    <section id="trends" aria-busy={!trends.isCurrent} style={{ "--strips": strips.length }}>
      <TimeView view={view} tools={tools}>
        <Legend content={key} />
        <Fault text={trends.fault?.message} />
        <div class="stack" tabIndex={0} role="group" aria-label="Trends. The arrow keys, + and - move in time.">
          {strips.map(({ tag, isLab, content }) => (
            <Trend
              key={`${isLab} ${tag.name}`}
              label={tag.name}
              content={content}
              timeZone={view.timeZone}
              zoom={view}
              onBrush={onBrush && ((span) => onBrush({ span, tag: tag.name }))}
              onPick={isLab ? pickResult : undefined}
              heading={
                <>
                  <TagName tag={tag} />
                  {!isLab && <Remarks remarks={marks.remarksOn(tag.name)} />}
                  {!isLab && (
                    <button class="quiet" aria-label={`Close ${tag.name}`} onClick={() => stack.toggle(tag.name)}>
                      ×
                    </button>
                  )}
                </>
              }
            />
          ))}
        </div>
      </TimeView>
      <p class="aside">{shown.length ? hint : "Choose tags from the list to trend them."}</p>
    </section>
  );
}
