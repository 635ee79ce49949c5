// Where the user is, which the page's address holds: the settings file, the step, and perhaps a run.

import { useLayoutEffect, useState } from "preact/hooks";

export const STEPS = ["Data", "Look", "Clean", "Choose", "Fit", "Understand", "Deploy"] as const;
export type Step = (typeof STEPS)[number];

export interface Place {
  name?: string;
  step: Step;
  run?: number;
}

export function link(name: string, step: Step, run?: number): string {
  return `#${new URLSearchParams({ settings: name, step, ...(run && { run: String(run) }) })}`;
}

function placeOf(hash: string): Place {
  const parts = new URLSearchParams(hash.slice(1));
  return {
    name: parts.get("settings") ?? undefined,
    step: STEPS.find((step) => step === parts.get("step")) ?? "Data",
    run: Number(parts.get("run")) || undefined,
  };
}

export function usePlace(): Place {
  const [hash, setHash] = useState(location.hash);
  useLayoutEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return placeOf(hash);
}
