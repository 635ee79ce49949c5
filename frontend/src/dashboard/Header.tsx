// The plant's name and time, how many targets are in each state, and any alarm.

import { Badge, type Tone } from "../shared/Badge.tsx";
import { wall } from "../shared/format.ts";
import type { Plant } from "./replies.ts";
import { auditLink } from "./service.ts";
import { isOffSpecification, isSampleAdvised, type View } from "./views.ts";

function Counts({ views }: { views: View[] }) {
  const count = (tone: Tone, words: string | undefined, counted: View[]) =>
    counted.length > 0 && <Badge tone={tone}>{`${counted.length} ${words}`}</Badge>;
  return (
    <span id="counts" class="row">
      {count("bad", "off specification", views.filter(isOffSpecification))}
      {(["bad", "uncertain", "good", "unknown"] as const).map((status) =>
        count(
          status,
          status,
          views.filter((view) => view.status === status),
        ),
      )}
      {count("advice", "to sample", views.filter(isSampleAdvised))}
    </span>
  );
}

export function Header({
  plant,
  views,
  isLive,
  alarm,
}: {
  plant?: Plant;
  views: View[];
  isLive: boolean;
  alarm?: string | null;
}) {
  return (
    <header>
      <div class="top">
        <h1 id="plant">{plant?.name ?? "lablag"}</h1>
        {plant?.shadow && <Badge tone="advice">Shadow: nothing is written to the plant</Badge>}
        <Counts views={views} />
        {plant && isLive && (
          <>
            <span id="connections" class="row">
              {Object.entries(plant.connections).map(([name, why]) => (
                <Badge tone={why ? "bad" : "plain"} title={why ?? undefined}>
                  {name} {why ? "is down" : "connected"}
                </Badge>
              ))}
            </span>
            <span id="clock">
              {wall(plant.time)} {plant.timezone}
            </span>
            <a class="screen-only" href={auditLink()} target="_blank">
              Audit the plant
            </a>
          </>
        )}
      </div>
      <p id="alarm" role="alert">
        {alarm}
      </p>
    </header>
  );
}
