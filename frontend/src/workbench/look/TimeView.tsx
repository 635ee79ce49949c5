// The period that some trends show, and the buttons, keys and wheel that move it.

import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { duration } from "../../shared/format.ts";
import type { Span } from "../../shared/trend/content.ts";
import type { SharedZoom } from "../../shared/trend/Trend.tsx";
import { wallClock } from "../words.ts";

const SHORTEST_MS = 10_000;

export interface View extends SharedZoom {
  whole: Span;
  shown: Span;
  timeZone: string;
  clock: (time: number) => string;
}

/** Keeps a zoom within the `whole` record. */
export function useView(whole: Span, timeZone: string, zoom: Span | undefined, onZoom: (span?: Span) => void): View {
  function within([from, to]: Span): Span | undefined {
    const length = Math.round(Math.max(to - from, SHORTEST_MS));
    const start = Math.round(Math.min(Math.max((from + to - length) / 2, whole[0]), whole[1] - length));
    return length < whole[1] - whole[0] ? [start, start + length] : undefined;
  }
  const span = useMemo(() => zoom && within(zoom), [zoom, ...whole]);
  const clock = useMemo(() => wallClock(timeZone), [timeZone]);
  return { whole, span, shown: span ?? whole, timeZone, clock, set: (next) => onZoom(next && within(next)) };
}

/** The parameters that ask the server for just this period. */
export const periodQuery = ({ span }: View) => ({ since: span?.[0], until: span?.[1], points: 2000 });

export function TimeView({
  view,
  tools,
  children,
}: {
  view: View;
  tools?: ComponentChildren;
  children: ComponentChildren;
}) {
  const [from, to] = view.shown;
  const pan = (share: number) => view.set([from + share * (to - from), to + share * (to - from)]);
  function zoom(factor: number, about = 0.5) {
    const still = from + about * (to - from);
    view.set([still - factor * (still - from), still + factor * (to - still)]);
  }
  const moves = [
    { keys: ["ArrowLeft"], sign: "←", label: "Earlier", move: () => pan(-0.5), isOff: from <= view.whole[0] },
    { keys: ["ArrowRight"], sign: "→", label: "Later", move: () => pan(0.5), isOff: to >= view.whole[1] },
    { keys: ["+", "="], sign: "+", label: "Zoom in", move: () => zoom(1 / 3), isOff: to - from <= SHORTEST_MS },
    { keys: ["-"], sign: "−", label: "Zoom out", move: () => zoom(3), isOff: !view.span },
    { keys: ["0"], sign: "All", label: "Show all", move: () => view.set(undefined), isOff: !view.span },
  ];

  function onKeyDown(event: KeyboardEvent) {
    const found = moves.find(({ keys }) => keys.includes(event.key));
    if (!found || event.ctrlKey || event.metaKey || event.altKey || (event.target as Element).matches("input, select"))
      return;
    event.preventDefault();
    found.move();
  }

  // The plain wheel is left to scroll the page.
  function onWheel(event: WheelEvent) {
    const box = (event.target as Element).closest(".plot-area")?.getBoundingClientRect();
    const sideways = event.shiftKey
      ? event.deltaY || event.deltaX
      : Math.abs(event.deltaX) > Math.abs(event.deltaY) && event.deltaX;
    if (!box || !(event.ctrlKey || sideways)) return;
    event.preventDefault();
    if (sideways) pan(sideways / box.width);
    else zoom(Math.exp(Math.max(-100, Math.min(100, event.deltaY)) / 200), (event.clientX - box.left) / box.width);
  }

  return (
    <div class="time-view" onKeyDown={onKeyDown} onWheel={onWheel}>
      <div class="toolbar">
        <div role="group" aria-label="Move in time">
          {moves.map(({ keys, sign, label, move, isOff }) => (
            <button aria-label={label} title={`${label} (${keys[0]})`} aria-disabled={isOff} onClick={move}>
              {sign}
            </button>
          ))}
        </div>
        <span class="aside" role="status">
          <time>{view.clock(from)}</time> to <time>{view.clock(to)}</time>, {duration((to - from) / 1000)}
        </span>
        {tools}
      </div>
      {children}
    </div>
  );
}
