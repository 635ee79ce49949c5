// Why the estimate moved: the share of each tag, of lab feedback and of corrections. Nothing else goes under this heading.

import { Refusal } from "../shared/api.ts";
import { DurationChoice, useDuration } from "../shared/DurationChoice.tsx";
import { signed, wall } from "../shared/format.ts";
import { Shares } from "../shared/Shares.tsx";
import { OutOfDate, useLoaded } from "./loading.tsx";
import type { Move } from "./replies.ts";
import { ask } from "./service.ts";
import type { TargetView } from "./views.ts";

const MOST_STEPS = 1000;
const EXPLAIN_EVERY_MS = 10_000;

interface Finding {
  step: string;
  askedAt: number;
  move?: Move;
  whyNot?: string;
}

async function explain({ sensor, target }: TargetView, seconds: number): Promise<Pick<Finding, "move" | "whyNot">> {
  if (target.status === "bad") return { whyNot: "There is no current estimate to explain." };
  const since = new Date(Date.parse(target.time) - 1000 * seconds).toISOString();
  const query = { target: target.target, since, until: target.time, most: 2 * MOST_STEPS };
  const { estimates } = await ask(sensor, "history", query);
  // This version of the sensor cannot tell why another said what it did.
  const ownFrom = estimates.findLastIndex((one) => one.version !== target.version) + 1;
  const first = estimates.slice(ownFrom, -1).find((one) => one.status !== "bad");
  if (!first) return { whyNot: "There is no earlier estimate in that time to compare with." };
  try {
    return { move: await ask(sensor, "explanation", { target: target.target, at: target.time, since: first.time }) };
  } catch (fault) {
    if (fault instanceof Refusal && fault.status === 422)
      return { whyNot: `This move cannot be traced. ${fault.message}` };
    throw fault;
  }
}

export function Why({ view }: { view: TargetView }) {
  const period = view.sensor.period_s ?? 1;
  const reach = useDuration(period, MOST_STEPS * period, 60 * period);

  async function load(previous?: Finding): Promise<Finding> {
    const [step, askedAt] = [view.target.time, performance.now()];
    const isRecent = previous?.move && askedAt - previous.askedAt < EXPLAIN_EVERY_MS;
    if (previous && (previous.step === step || isRecent)) return previous;
    return { step, askedAt, ...(await explain(view, reach.seconds)) };
  }

  const { value: { move, whyNot } = {}, fault } = useLoaded(view, load, [reach.seconds, view.status]);
  return (
    <section id="why">
      <div class="row spread">
        <h2>Why it moved</h2>
        <DurationChoice id="reach" label="Over" {...reach} />
      </div>
      <OutOfDate fault={fault} />
      <p id="why-summary">
        {move ? (
          <>
            {signed(move.estimate - move.base)} from <time>{wall(move.since)}</time> to <time>{wall(move.time)}</time>,
            before any ramp.
          </>
        ) : (
          whyNot
        )}
      </p>
      {move && <Shares terms={move} readingWord="now" />}
    </section>
  );
}
