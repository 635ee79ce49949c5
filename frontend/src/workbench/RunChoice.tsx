import { useBench } from "./bench.ts";
import { Choice } from "./parts.tsx";
import { link, type Step } from "./places.ts";
import type { Run } from "./replies.ts";

/** Chooses the run that a step shows. */
export function RunChoice({ run, step }: { run: Run; step: Step }) {
  const { name, settings } = useBench();
  const among = settings.runs.filter((one) => one.outcomes).map((one) => String(one.number));
  return (
    <Choice
      label="Run"
      value={String(run.number)}
      among={among}
      onPick={(number) => (location.hash = link(name, step, Number(number)))}
    />
  );
}
