// Draw a trend's content with uPlot. It draws no words: those are text in the page, which prints and can be read aloud.

import uPlot from "uplot";
import type { Line, Span, TrendContent, Values } from "./content.ts";
import { type Tick, timeLabels, valueLabels } from "./ticks.ts";

export interface Ticks {
  times: Tick[];
  values: Tick[];
}

/** The plot asks for what may change, so that new data neither ends a drag nor loses a zoom. */
export interface PlotOwner {
  timeZone: string;
  /** Plots of one group share their pointer. */
  group?: string;
  content: () => TrendContent;
  zoom: () => Span | undefined;
  onDrag: (span: Span) => void;
  onClick: (time: number, reach: number) => void;
  onPoint: (description: string) => void;
  onTicks: (ticks: Ticks) => void;
}

const GRID = { stroke: "#e8ebef", width: 1 };
const EXPAND_NULLS = 2; // uPlot's mode in which a break in one line outlasts another's point within it
const POINTER_REACH = 6; // pixels
const TIME_LABEL_ROOM = 22; // pixels on each side

export function plotData({ bands, lines }: TrendContent): uPlot.AlignedData {
  const table = (times: number[], ...columns: Values[]): uPlot.AlignedData => [times, ...columns];
  const tables = [
    ...bands.map((band) => table(band.times, band.upper, band.lower)),
    ...lines.map((line) => table(line.times, line.values)),
  ];
  return uPlot.join(
    tables,
    tables.map((columns) => columns.map(() => EXPAND_NULLS)),
  );
}

const paths = (isStepped?: boolean) => (isStepped ? uPlot.paths.stepped?.({ align: 1 }) : uPlot.paths.linear?.());

function series({ colour, style, size }: Line): uPlot.Series {
  if (style === "dots" || style === "rings") {
    const look = style === "dots" ? { size: size ?? 8, fill: colour } : { size: 11, width: 2.5, fill: "#fff" };
    return { stroke: colour, paths: () => null, points: { show: true, ...look } };
  }
  const dash = style === "dotted" ? [3, 4] : undefined;
  return { stroke: colour, width: size ?? 2, dash, paths: paths(style === "stepped"), points: { show: false } };
}

function drawShades(plot: uPlot, { shades }: TrendContent) {
  for (const { colour, spans } of shades) {
    plot.ctx.fillStyle = colour;
    for (const [from, to] of spans) {
      const [left, right] = [plot.valToPos(from, "x", true), plot.valToPos(to, "x", true)];
      plot.ctx.fillRect(left, 0, Math.max(right - left, 1), plot.bbox.height);
    }
  }
}

function drawLevels(plot: uPlot, { levels }: TrendContent) {
  const { ctx } = plot;
  ctx.save();
  ctx.lineWidth = 1.5 * uPlot.pxRatio;
  ctx.setLineDash([8 * uPlot.pxRatio, 5 * uPlot.pxRatio]);
  for (const { colour, values } of levels) {
    ctx.strokeStyle = colour;
    ctx.beginPath();
    for (const height of values.map((value) => plot.valToPos(value, "y", true))) {
      ctx.moveTo(0, height);
      ctx.lineTo(plot.bbox.width, height);
    }
    ctx.stroke();
  }
  ctx.restore();
}

function valueRange({ categories, levels }: TrendContent, low: number | null, high: number | null): uPlot.Range.MinMax {
  if (categories.length) return [0.5, categories.length + 0.5];
  const ends = [low, high, ...levels.flatMap((one) => one.values)].filter((end) => end !== null);
  if (!ends.length) return [0, 1];
  const [lowest, highest] = [Math.min(...ends), Math.max(...ends)];
  const margin = 0.06 * (highest - lowest || Math.abs(highest) || 1);
  return [lowest - margin, highest + margin];
}

function timeRange({ span: [from, to] }: TrendContent): Span {
  const margin = Math.max(0.01 * (to - from), 1000);
  return [from - margin, to + margin];
}

export function createPlot(parent: HTMLElement, owner: PlotOwner): uPlot {
  const { bands, lines, categories } = owner.content();
  const ticks: Ticks = { times: [], values: [] };
  const axis = { size: 0, gap: 0, grid: GRID, ticks: { show: false } };
  const edge = (isStepped?: boolean): uPlot.Series => ({
    stroke: "transparent",
    paths: paths(isStepped),
    points: { show: false },
  });

  function labelTimes(plot: uPlot, splits: number[], _axis: number, _space: number, gap: number) {
    const place = (time: number) => plot.valToPos(time, "x") / plot.width;
    const shown = splits.filter((time) => (0.5 - Math.abs(place(time) - 0.5)) * plot.width >= TIME_LABEL_ROOM);
    ticks.times = timeLabels(shown, gap, owner.timeZone).map((text, at) => ({ text, place: place(shown[at]!) }));
    return [];
  }

  function labelValues(plot: uPlot, splits: number[]) {
    const { min = 0, max = 1 } = plot.scales.y!;
    const texts = categories.length ? categories : valueLabels(splits);
    ticks.values = texts.map((text, at) => ({ text, place: (max - splits[at]!) / (max - min) }));
    return [];
  }

  function endDrag(plot: uPlot) {
    const { left, width } = plot.select;
    plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    if (width > POINTER_REACH) owner.onDrag([plot.posToVal(left, "x"), plot.posToVal(left + width, "x")]);
  }

  function pointedAt(plot: uPlot, left: number): [time: number, reach: number] {
    const time = plot.posToVal(left, "x");
    return [time, plot.posToVal(left + POINTER_REACH, "x") - time];
  }

  function describePointer(plot: uPlot) {
    const { left = -1 } = plot.cursor;
    owner.onPoint(left < 0 ? "" : owner.content().describe(...pointedAt(plot, left)));
  }

  const options: uPlot.Options = {
    width: parent.clientWidth,
    height: parent.clientHeight,
    padding: [0, 0, 0, 0],
    ms: 1,
    tzDate: (time) => uPlot.tzDate(new Date(time), owner.timeZone),
    legend: { show: false },
    cursor: {
      y: false,
      points: { show: false },
      drag: { setScale: false },
      bind: { dblclick: () => null },
      ...(owner.group && {
        sync: { key: owner.group, filters: { pub: (type) => type === "mousemove" || type === "mouseleave" } },
      }),
    },
    scales: {
      x: { range: () => owner.zoom() ?? timeRange(owner.content()) },
      y: { range: (_, low, high) => valueRange(owner.content(), low, high) },
    },
    axes: [
      // The room grows with the plot, so that the labels stay apart when a printer narrows it.
      { ...axis, values: labelTimes, space: (plot) => Math.max(64, plot.width / 10) },
      {
        ...axis,
        values: labelValues,
        space: (plot) => Math.min(40, plot.height / 4),
        ...(categories.length && { splits: categories.map((_, at) => at + 1) }),
      },
    ],
    series: [{}, ...bands.flatMap((band) => [edge(band.isStepped), edge(band.isStepped)]), ...lines.map(series)],
    bands: bands.map((band, at) => ({ series: [2 * at + 1, 2 * at + 2], fill: band.colour })),
    hooks: {
      drawAxes: [(plot) => drawShades(plot, owner.content())],
      draw: [(plot) => drawLevels(plot, owner.content()), () => owner.onTicks({ ...ticks })],
      setSelect: [endDrag],
      setCursor: [describePointer],
    },
  };
  const plot = new uPlot(options, plotData(owner.content()), parent);
  // A finger has no pointer that moves before it clicks.
  const clickedAt = ({ offsetX }: MouseEvent, { left = -1 } = plot.cursor) =>
    Math.abs(left - offsetX) < 2 ? left : offsetX;
  plot.over.addEventListener("click", (event) => owner.onClick(...pointedAt(plot, clickedAt(event))));
  return plot;
}
