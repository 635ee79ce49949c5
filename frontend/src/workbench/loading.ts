// Ask the server for something once for each set of inputs, or follow a job until it ends.

import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { get, post, Refusal } from "../shared/api.ts";
import { usePolled } from "../shared/polling.ts";
import { useBench } from "./bench.ts";
import type { Findings, Job, Studies } from "./replies.ts";

const [JOB_PAUSE_MS, RETRY_MS] = [300, 2000];

export interface Fetched<Value> {
  /** The last that came, also while a newer is on its way. */
  value?: Value;
  fault?: Error;
  isCurrent: boolean;
}

/** Only one request is under way at a time, so that a quick pan asks for where it ends and not for every step. */
export function useFetched<Value>(load: (() => Promise<Value>) | null, inputs: unknown[]): Fetched<Value> {
  const key = JSON.stringify([load !== null, inputs]);
  const [state, setState] = useState<{ key?: string; value?: Value; fault?: Error }>({});
  const isBusy = useRef(false);
  useLayoutEffect(() => {
    if (!load || isBusy.current || state.key === key) return;
    isBusy.current = true;
    load()
      .finally(() => (isBusy.current = false))
      .then(
        (value) => setState({ key, value }),
        (fault: Error) => setState({ key, fault }),
      );
  });
  // The server may only have been stopped for a while.
  useEffect(() => {
    if (!state.fault || state.fault instanceof Refusal) return;
    const timer = setTimeout(() => setState({ fault: state.fault }), RETRY_MS);
    return () => clearTimeout(timer);
  }, [state.fault]);
  return { value: state.value, fault: state.fault, isCurrent: state.key === key };
}

export const isUnderWay = (job?: Job<unknown>) => job?.state === "waiting" || job?.state === "running";

export interface Followed<Result> {
  job?: Job<Result>;
  /** The last result that came, also while a newer is being worked out. */
  result?: Result;
  again: () => void;
}

/** Follows a job that the server starts when it is asked for. `route` is null if none is wanted. */
export function useNeededJob<Result>(route: string | null, inputs: unknown[]): Followed<Result> {
  const { path } = useBench();
  const [[turn, again], setTurn] = useState([0, false]);
  const ask = () => get<Job<Result>>(path(`${route}${route!.includes("?") ? "&" : "?"}again=${again}`));
  const { value, fault, isCurrent } = useFetched(route === null ? null : ask, [route, turn, ...inputs]);
  const result = useRef<Result | undefined>(undefined);
  if (value?.result) result.current = value.result;
  useEffect(() => {
    if (!isCurrent || value?.state === "done" || value?.state === "failed") return;
    const timer = setTimeout(() => setTurn([turn + 1, false]), fault ? 10 * JOB_PAUSE_MS : JOB_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [isCurrent, value, fault]);
  return {
    job: fault ? { state: "failed", error: fault.message } : value,
    result: value?.state === "failed" ? undefined : result.current,
    again: () => setTurn([turn + 1, true]),
  };
}

export function useFindings<Kind extends keyof Findings>(kind: Kind, isWanted = true) {
  const { settings } = useBench();
  return useNeededJob<Findings[Kind]>(isWanted ? `findings/${kind}` : null, [settings.revision]);
}

/** Follows a job on one run, which a person starts. */
export function useStudy<Name extends keyof Studies>(run: number, name: Name) {
  const { path, attempt } = useBench();
  const route = path(`runs/${run}/jobs/${name}`);
  const [isQuick, setQuick] = useState(false);
  const { value } = usePolled(
    async () => ({ route, job: await get<Job<Studies[Name]>>(route) }),
    [route],
    isQuick ? JOB_PAUSE_MS : 10 * JOB_PAUSE_MS,
  );
  const job = value?.route === route ? value.job : undefined;
  useEffect(() => setQuick(isUnderWay(job)), [job?.state]);
  return {
    job,
    result: job?.result,
    start: (choices: object = {}) => attempt(post(route, choices)),
    cancel: () => attempt(post(`${route}/cancel`, {})),
  };
}

/** A state that outlasts a reload of the page. */
export function useRemembered<Value>(key: string, first: Value): [Value, (value: Value) => void] {
  const { project, name } = useBench();
  const place = JSON.stringify([project.name, name, key]);
  const [value, setValue] = useState<Value | null>(() => JSON.parse(localStorage.getItem(place) ?? "null"));
  function remember(next: Value) {
    localStorage.setItem(place, JSON.stringify(next ?? null));
    setValue(next);
  }
  return [value ?? first, remember];
}
