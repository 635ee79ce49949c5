// The state of the stack of trends, which Look and Clean share: its tags, its period, the results and the marks.

import { useState } from "preact/hooks";
import { get } from "../../shared/api.ts";
import type { Span } from "../../shared/trend/content.ts";
import { allTags, useBench, useData } from "../bench.ts";
import { useFetched, useRemembered } from "../loading.ts";
import type { Results } from "../replies.ts";
import { millisecondsOf } from "../words.ts";
import { useMarks } from "./marks.ts";
import { useView } from "./TimeView.tsx";

export const MOST_TRENDS = 10;
const FIRST_TRENDS = 3;

export function useStack() {
  const { settings, path } = useBench();
  const data = useData();
  const tags = allTags(data, settings.values);
  const targets = settings.values.flowsheet ? [] : Object.keys(data.targets);
  const first = data.tags.filter((tag) => !targets.includes(tag.name)).slice(0, FIRST_TRENDS);
  const [pinned, setPinned] = useRemembered(
    "trends",
    first.map((tag) => tag.name),
  );
  const shown = pinned.flatMap((name) => tags.filter((tag) => tag.name === name));
  const show = (name: string) => setPinned([...pinned.filter((one) => one !== name), name].slice(-MOST_TRENDS));
  const toggle = (name: string) =>
    pinned.includes(name) ? setPinned(pinned.filter((one) => one !== name)) : show(name);

  const whole: Span = [millisecondsOf(data.start), millisecondsOf(data.end)];
  const view = useView(whole, data.timezone ?? "UTC", ...useRemembered<Span | undefined>("period", undefined));

  const [picked, setTarget] = useRemembered("target", "");
  const target = targets.includes(picked) ? picked : targets[0];
  const [isThinned, setThinned] = useState(false);
  const [since, until] = (isThinned && view.span) || [];
  const { value: results } = useFetched(
    target === undefined ? null : () => get<Results>(path("results"), { target, since, until }),
    [settings.revision, target, since, until],
  );
  if (results && results.is_thinned !== isThinned) setThinned(results.is_thinned);

  return { tags, shown, show, toggle, view, targets, target, setTarget, results, marks: useMarks() };
}

export type Stack = ReturnType<typeof useStack>;
