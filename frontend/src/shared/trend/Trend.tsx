// Values over time, with a legend, a zoom and a line that says what is under the pointer.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import type { Span, TrendContent } from "./content.ts";
import { createPlot, plotData, type Ticks } from "./plot.ts";
import "./trend.css";

export function Legend({ content }: { content: Pick<TrendContent, "bands" | "lines" | "levels" | "shades"> }) {
  const { bands, lines, levels, shades } = content;
  const entries = [
    ...bands.map((one) => ({ ...one, style: "area" })),
    ...lines,
    ...levels.map((one) => ({ ...one, style: "dashed" })),
    ...shades.map((one) => ({ ...one, style: "area" })),
  ];
  return (
    <ul class="legend">
      {entries
        .filter((one) => one.name)
        .map((one) => (
          <li>
            <span class={`swatch ${one.style}`} style={{ color: one.colour }} />
            {one.name}
          </li>
        ))}
    </ul>
  );
}

/** A zoom that its owner keeps, so that several trends can share it. */
export interface SharedZoom {
  span: Span | undefined;
  set: (span: Span | undefined) => void;
}

interface TrendProps {
  content: TrendContent;
  timeZone: string;
  label: string;
  zoom?: SharedZoom;
  /** What a drag does in place of zooming. */
  onBrush?: (span: Span) => void;
  onPick?: (time: number, reach: number) => void;
  /** With one, it is a strip of a stack: this and the pointer's reading stand in place of a legend and a caption. */
  heading?: ComponentChildren;
  hint?: string;
}

export function Trend(props: TrendProps) {
  const { content, timeZone, label, heading, hint = "Point at the trend to read it, and drag to zoom." } = props;
  const [ownSpan, setOwnSpan] = useState<Span>();
  const zoom = props.zoom ?? { span: ownSpan, set: setOwnSpan };
  const [pointed, onPoint] = useState("");
  const [ticks, onTicks] = useState<Ticks>({ times: [], values: [] });
  const area = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | undefined>(undefined);
  const latest = useRef({ ...props, zoom });
  latest.current = { ...props, zoom };

  const looks = [...content.bands, ...content.lines].map((one) => [one.name, one.colour]);
  useLayoutEffect(() => {
    const parent = area.current!;
    const own = (plot.current = createPlot(parent, {
      timeZone,
      group: heading ? "stack" : undefined,
      content: () => latest.current.content,
      zoom: () => latest.current.zoom.span,
      onDrag: (span) => (latest.current.onBrush ?? latest.current.zoom.set)(span),
      onClick: (time, reach) => latest.current.onPick?.(time, reach),
      onPoint,
      onTicks,
    }));
    const observer = new ResizeObserver(() => own.setSize({ width: parent.clientWidth, height: parent.clientHeight }));
    observer.observe(parent);
    return () => {
      observer.disconnect();
      own.destroy();
    };
  }, [timeZone, JSON.stringify([looks, content.categories])]);
  useLayoutEffect(() => plot.current?.setData(plotData(content)), [content, zoom.span]);

  return (
    <figure class={heading ? "trend strip" : "trend"} aria-label={label}>
      {heading ? (
        <div class="heading">
          {heading}
          <span class="aside pointed">{pointed}</span>
        </div>
      ) : (
        <Legend content={content} />
      )}
      <div class="value-axis">
        {ticks.values.map(({ text, place }) => (
          <span style={{ top: `${100 * place}%` }}>{text}</span>
        ))}
      </div>
      <div class="plot-area" ref={area} onDblClick={() => zoom.set(undefined)} />
      <div class="time-axis">
        {ticks.times.map(({ text, place }) => (
          <span style={{ left: `${100 * place}%` }}>{text}</span>
        ))}
      </div>
      {!heading && (
        <figcaption class="aside screen-only">
          {zoom.span && !props.zoom && <button onClick={() => zoom.set(undefined)}>Zoom out</button>}
          {pointed || hint}
        </figcaption>
      )}
    </figure>
  );
}
