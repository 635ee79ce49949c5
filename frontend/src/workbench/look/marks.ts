// What lablag has found in the data by itself, and what the settings leave out, as badges and shades.

import { useMemo } from "preact/hooks";
import { get } from "../../shared/api.ts";
import type { Tone } from "../../shared/Badge.tsx";
import type { Shade, Span } from "../../shared/trend/content.ts";
import { entries, names, useBench, useData } from "../bench.ts";
import { useFetched, useFindings } from "../loading.ts";
import type { LeftOut, Period } from "../replies.ts";
import { millisecondsOf } from "../words.ts";

export interface Remark {
  word: string;
  why: string;
  tone: Tone;
}

const COLOURS = {
  "Start of a batch": "#1c253059",
  Shutdown: "#8a94a04d",
  "Instrument fault": "#d9822b4d",
  "Left out": "#c0362c2e",
  "Run condition fails": "#7a55b32e",
  "Final period": "#2e85481a",
};

const spanOf = ({ start, end }: Period): Span => [millisecondsOf(start), millisecondsOf(end)];

export function useMarks() {
  const { settings, path } = useBench();
  const data = useData();
  const hasLab = Object.keys(data.targets).length > 0 && !settings.values.flowsheet;
  const [leaks, faults] = [useFindings("leaks", hasLab), useFindings("faults")];
  const { value: leftOut } = useFetched(() => get<LeftOut>(path("left-out")), [settings.revision]);

  const marks = useMemo(() => {
    const inspected = new Map(faults.result?.tags.map((tag) => [tag.name, tag]));
    const leaking = entries(leaks.result);
    const excluded = new Set(names(settings.values.exclude));

    function remarksOn(tag: string): Remark[] {
      const { unusable, duplicates, fault_periods = [] } = inspected.get(tag) ?? {};
      const kinds = [...new Set(fault_periods.map((period) => period.fault))].join(", ");
      const all: [unknown, Remark][] = [
        [tag === settings.values.batch, { word: "batches", why: "It names the batches.", tone: "plain" }],
        [leaking.has(tag), { word: "leak", why: `It leaks the lab's results: ${leaking.get(tag)}.`, tone: "bad" }],
        [duplicates, { word: "duplicate", why: `It repeats ${duplicates?.original}.`, tone: "plain" }],
        [unusable, { word: "unusable", why: `It cannot be an input, since ${unusable}.`, tone: "plain" }],
        [kinds, { word: "fault", why: `At times it is ${kinds}.`, tone: "uncertain" }],
        [excluded.has(tag), { word: "excluded", why: "You have excluded it.", tone: "plain" }],
      ];
      return all.flatMap(([holds, remark]) => (holds ? [remark] : []));
    }

    function shadesOn(tag: string): Shade[] {
      const skipped = leftOut?.by_skip.filter((one) => [null, tag].includes(one.name) && one.end_ms > one.start_ms);
      const final = leftOut?.final_from_ms;
      const spans: Record<keyof typeof COLOURS, Span[] | undefined> = {
        "Start of a batch": leftOut?.batch_starts_ms.map((start) => [start, start]),
        Shutdown: faults.result?.shutdowns.map(spanOf),
        "Instrument fault": inspected.get(tag)?.fault_periods.map(spanOf),
        "Left out": skipped?.map((one) => [one.start_ms, one.end_ms]),
        "Run condition fails": leftOut?.by_conditions,
        "Final period": final ? [[final, millisecondsOf(data.end)]] : [],
      };
      return Object.entries(COLOURS).flatMap(([name, colour]) => {
        const own = spans[name as keyof typeof COLOURS];
        return own?.length ? [{ name, colour, spans: own }] : [];
      });
    }

    return { remarksOn, shadesOn };
  }, [faults.result, leaks.result, leftOut, settings.revision, data]);
  return { ...marks, leftOut, faults, leaks };
}

export type Marks = ReturnType<typeof useMarks>;
