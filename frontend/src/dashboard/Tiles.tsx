// All sensors at a glance: a tile for each target.

import { useEffect, useState } from "preact/hooks";
import { Badge } from "../shared/Badge.tsx";
import { duration, percent, wall } from "../shared/format.ts";
import { useRoving } from "../shared/roving.ts";
import { Reason, Risk, SpecificationBadge, StatusBadge } from "./marks.tsx";
import type { Target } from "./replies.ts";
import { isCurrent, isOffSpecification, isSampleAdvised, standing, type View, written } from "./views.ts";

const MANY = 12;

const BY_URGENCY: ((view: View) => boolean)[] = [
  isOffSpecification,
  (view) => view.status === "bad",
  isSampleAdvised,
  (view) => view.status === "uncertain",
  (view) => standing(view) === "near",
  () => true,
];
const rank = (view: View) => BY_URGENCY.findIndex((holds) => holds(view));

function matches(view: View, wanted: string): boolean {
  const words = [
    view.title,
    view.status,
    isOffSpecification(view) && "off specification",
    isSampleAdvised(view) && "sample",
  ];
  return words.filter(Boolean).join(" ").toLowerCase().includes(wanted.trim().toLowerCase());
}

function Forecast({ target }: { target: Target }) {
  if (typeof target.forecast !== "number") return null;
  const when = target.forecast_time
    ? `In ${duration((Date.parse(target.forecast_time) - Date.parse(target.time)) / 1000)}`
    : "At the batch's end";
  return (
    <p class="forecast">
      {when}: <strong>{written(target.forecast, target)}</strong>{" "}
      <span class="aside">
        {written(target.forecast_lower, target)} to {written(target.forecast_upper, target)}
      </span>
    </p>
  );
}

function Tile({ view, isChosen }: { view: View; isChosen: boolean }) {
  const { sensor, target, status } = view;
  const isKnown = target !== undefined && target.estimate !== null;
  return (
    <a class={`tile ${status}${isOffSpecification(view) ? " off" : ""}`} href={view.key} aria-current={isChosen}>
      <div class="name">
        <StatusBadge view={view} />
        <strong>{view.title}</strong>
      </div>
      <div class={isKnown ? "value held" : "value"}>{target ? written(target.estimate, target) : "–"}</div>
      {isCurrent(view) ? (
        <>
          <p class="aside">
            {written(view.target.lower, view.target)} to {written(view.target.upper, view.target)} (
            {percent(view.target.coverage)})
          </p>
          <Forecast target={view.target} />
        </>
      ) : (
        isKnown && <p class="aside">An old value. Do not rely on it.</p>
      )}
      {target?.published && <p class="aside">Last step {wall(target.time)}</p>}
      <p class={status === "bad" ? "reason poor" : "reason"}>{status !== "unknown" && <Reason view={view} />}</p>
      <div class="row marks">
        <SpecificationBadge view={view} />
        {isSampleAdvised(view) && <Badge tone="advice">Take a sample</Badge>}
        {sensor.frozen && <Badge>Frozen</Badge>}
        {Boolean(target?.health.warnings.length) && <Badge tone="uncertain">Check accuracy</Badge>}
      </div>
      <Risk view={view} />
    </a>
  );
}

export function Tiles({ views, chosen }: { views: View[]; chosen?: View }) {
  const [wanted, setWanted] = useState("");
  const list = useRoving<HTMLElement>();
  const areMany = views.length > MANY;
  const shown = areMany ? views.filter((view) => matches(view, wanted)).sort((a, b) => rank(a) - rank(b)) : views;

  // Those that are off specification come first, which is no help while the list is scrolled down.
  const off = views.filter(isOffSpecification).map((view) => view.key);
  useEffect(() => {
    if (off.length) list.ref.current?.scrollTo({ top: 0 });
  }, [off.join()]);

  return (
    <>
      {areMany && (
        <input
          id="filter"
          class="screen-only"
          type="search"
          placeholder="Find a sensor, or a state such as bad"
          aria-label="Find a sensor"
          onInput={(event) => setWanted(event.currentTarget.value)}
        />
      )}
      <nav id="tiles" class={areMany ? "many" : undefined} aria-label="Sensors" {...list}>
        {shown.map((view) => (
          <Tile key={view.key} view={view} isChosen={view === chosen} />
        ))}
      </nav>
      {areMany && !shown.length && <p class="aside">No sensor matches “{wanted}”.</p>}
    </>
  );
}
