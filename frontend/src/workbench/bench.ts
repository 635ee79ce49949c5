// What every page works on: the project, one settings file and its data, and the means to edit them.

import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Data, Json, Project, Schema, Settings, SettingsValues, Tag } from "./replies.ts";

export interface Change {
  action: "set" | "add" | "remove";
  option: string;
  entry?: string;
  value?: Json;
}

export interface Bench {
  name: string;
  project: Project;
  schema: Schema;
  settings: Settings;
  /** Absent until the files have been read. */
  data?: Data;
  /** The address of one of this settings file's routes. */
  path: (route: string) => string;
  /** Makes one edit that can be undone, and throws if it is refused. */
  edit: (label: string, ...changes: Change[]) => Promise<void>;
  /** Shows why some work failed, for a control that has no line of its own for that. */
  attempt: (work: Promise<unknown>) => void;
}

export const BenchContext = createContext<Bench | null>(null);
export const useBench = () => useContext(BenchContext)!;

/** For the pages that are shown only once the files have been read. */
export const useData = () => useBench().data!;

export const settingsPath = (name: string) => `api/settings/${encodeURIComponent(name)}`;

export const set = (option: string, value?: Json): Change => ({ action: "set", option, value });
export const setEntry = (option: string, entry: string, value?: Json): Change => ({ ...set(option, value), entry });
export const add = (option: string, value: Json): Change => ({ action: "add", option, value });
export const remove = (option: string, value: Json): Change => ({ action: "remove", option, value });

/** A settings file may hold one value where a list is meant. */
export const asList = (value: Json | undefined): Json[] =>
  value === undefined || value === null ? [] : Array.isArray(value) ? value : [value];

export const names = (value: Json | undefined) => asList(value).map(String);

export const isTable = (value: Json | undefined): value is Record<string, Json> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** A map, so that a tag called "constructor" is like any other. */
export const entries = <Value>(table: Record<string, Value> | undefined) => new Map(Object.entries(table ?? {}));

export const asTable = (value: Json | undefined) => entries(isTable(value) ? value : {});

/** The derived tags, and then the measured ones. */
export function allTags(data: Data, values: SettingsValues): Tag[] {
  const derived = [...asTable(values.derived)].map(([name, formula]) => ({
    name,
    unit: "",
    description: `= ${formula}`,
    levels: [],
  }));
  return [...derived, ...data.tags];
}

/** Every word of the search must be in the name, the description or the unit. */
export function matches(tag: Tag, search: string): boolean {
  const text = `${tag.name} ${tag.description} ${tag.unit}`.toLocaleLowerCase();
  return search
    .toLocaleLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}
