// One quantity against another, as dots or as a line.

import { useLayoutEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { BLUE, GREY, INK } from "../../shared/trend/colours.ts";

interface PointPlotProps {
  x: number[];
  y: number[];
  xTitle: string;
  yTitle: string;
  /** The words for the values 1, 2 and so on of a category. */
  xWords?: string[];
  yWords?: string[];
  yRange?: [number, number];
  /** With one, the points are joined by a line, and only the point at this place is marked. */
  marked?: number;
}

const FONT = "13px system-ui, sans-serif";

function axis(words: string[] = []): uPlot.Axis {
  const look = { font: FONT, stroke: INK, grid: { stroke: "#e8ebef", width: 1 }, ticks: { stroke: GREY, size: 4 } };
  const numbers = (_: uPlot, splits: number[]) => splits.map((value) => String(Number(value.toPrecision(6))));
  return {
    ...look,
    values: words.length ? words : numbers,
    ...(words.length && { splits: words.map((_, at) => at + 1) }),
  };
}

const padded = (_: uPlot, low: number, high: number): uPlot.Range.MinMax => {
  const margin = 0.04 * (high - low || 1);
  return [low - margin, high + margin];
};

export function PointPlot({ x, y, xTitle, yTitle, xWords, yWords, yRange, marked }: PointPlotProps) {
  const area = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const parent = area.current!;
    const order = [...x.keys()].sort((a, b) => x[a]! - x[b]!);
    const isLine = marked !== undefined;
    const dots = (size: number, fill: string): uPlot.Series => ({
      paths: () => null,
      points: { show: true, size, width: 0, fill },
    });
    const options: uPlot.Options = {
      width: parent.clientWidth,
      height: parent.clientHeight,
      legend: { show: false },
      cursor: { show: false },
      scales: { x: { time: false, range: padded }, y: { range: yRange ?? padded } },
      axes: [
        { ...axis(xWords), size: 30, space: 70 },
        { ...axis(yWords), size: 64 },
      ],
      series: [{}, isLine ? { stroke: BLUE, width: 2, points: { show: false } } : dots(6, "#1f66b099"), dots(10, INK)],
    };
    const columns = [order.map((at) => y[at]!), order.map((at) => (at === marked ? y[at]! : null))];
    const plot = new uPlot(options, [order.map((at) => x[at]!), ...columns], parent);
    const observer = new ResizeObserver(() => plot.setSize({ width: parent.clientWidth, height: parent.clientHeight }));
    observer.observe(parent);
    return () => {
      observer.disconnect();
      plot.destroy();
    };
  }, [JSON.stringify([x, y, marked, xWords, yWords])]);
  return (
    <figure class="points" aria-label={`${yTitle} against ${xTitle}`}>
      <div class="aside">{yTitle}</div>
      <div class="canvas" ref={area} />
      <figcaption class="aside">{xTitle}</figcaption>
    </figure>
  );
}
