// Ask the service for its overview each second, and show that, or why it cannot be had.

import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { needsToken, token } from "../shared/api.ts";
import { wall } from "../shared/format.ts";
import { usePolled } from "../shared/polling.ts";
import { SignIn } from "../shared/SignIn.tsx";
import { Detail } from "./Detail.tsx";
import { Header } from "./Header.tsx";
import type { Plant } from "./replies.ts";
import { overview, renewLinkPass } from "./service.ts";
import { Tiles } from "./Tiles.tsx";
import { bookmarked, named, viewsOf } from "./views.ts";

const TRUSTED_MS = 6000;
const RENEW_PASS_MS = 60_000;

/** Gives the page's address, and brings the detail into sight when that changes. */
function useHash(): string {
  const [hash, setHash] = useState(location.hash);
  // A plain effect waits for the first paint, and would miss a change before it.
  useLayoutEffect(() => {
    function follow() {
      setHash(location.hash);
      const detail = document.getElementById("detail");
      if (detail && detail.getBoundingClientRect().top > 0.8 * innerHeight) detail.scrollIntoView();
    }
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return hash;
}

/** A sleeping computer or a hidden tab stops the polls without any of them failing. */
function useIsOverdue(heard?: number): boolean {
  const [, setLooked] = useState(0);
  useEffect(() => {
    const look = () => setLooked(Date.now());
    const timer = setInterval(look, TRUSTED_MS / 3);
    document.addEventListener("visibilitychange", look);
    return () => {
      clearInterval(timer);
      document.removeEventListener("visibilitychange", look);
    };
  }, []);
  return heard !== undefined && Date.now() - heard > TRUSTED_MS;
}

function outageAlarm(plant: Plant | undefined, isLocked: boolean): string | undefined {
  const old = plant && `Nothing on this page is newer than ${wall(plant.time)}.`;
  if (isLocked) return old && `The service is running, but it needs its token. Enter it below. ${old}`;
  const since = plant ? ` since ${wall(plant.time)}. Nothing on this page is current` : "";
  return `No contact with the service${since}. Trying again.`;
}

export function App() {
  const { value: plant, heard, fault } = usePolled(overview, []);
  const [hash, isOverdue, isLocked] = [useHash(), useIsOverdue(heard), needsToken(fault)];
  const outage = isLocked ? "Token needed" : fault || isOverdue ? "No contact" : undefined;
  usePolled(plant && !outage && token.get() ? renewLinkPass : null, [], RENEW_PASS_MS);
  useEffect(() => {
    document.title = [outage, plant?.name ?? "lablag"].filter(Boolean).join(": ");
  }, [outage, plant?.name]);

  const views = plant?.sensors.flatMap((sensor) => viewsOf(sensor, outage)) ?? [];
  const chosen = bookmarked(views, hash);
  return (
    <>
      <Header
        plant={plant}
        views={views}
        isLive={!outage}
        alarm={outage ? outageAlarm(plant, isLocked) : (plant?.journal_error ?? plant?.disk_warning)}
      />
      <main class={outage ? "lost" : undefined}>
        {isLocked && <SignIn />}
        <Tiles views={views} chosen={chosen} />
        {plant && !chosen && (
          <section id="unknown">
            <p class="poor" role="alert">
              This address names “{named(hash).join(": ")}”, which is not one of the sensors above. Choose one of them.
            </p>
          </section>
        )}
        {/* The key keeps a half-filled form from passing to another sensor. */}
        <div id="detail">{plant && chosen && <Detail key={chosen.key} view={chosen} plant={plant} />}</div>
      </main>
    </>
  );
}
