// The parts of the server's replies that the page reads. Times are ISO 8601 texts, or milliseconds on a trend.

import type { Terms } from "../shared/Shares.tsx";
import type { Span, Values } from "../shared/trend/content.ts";

export type Json = string | number | boolean | null | Json[] | { [key: string]: Json };
export type SettingsValues = Record<string, Json | undefined>;
export type Standing = "worse" | "same" | "unclear" | "better";

export interface Project {
  name: string;
  exports: { name: string; bytes: number }[];
  settings: string[];
  flowsheets: string[];
  most_upload_bytes: number;
}

export interface OptionSchema {
  title: string;
  description: string;
  type?: string | string[];
  enum?: string[];
  default?: Json;
  additionalProperties?: { type?: string | string[]; enum?: string[] };
  "x-group": string;
  "x-flag"?: string;
  "x-metavar"?: string;
  "x-unset"?: string;
}

export interface Schema {
  properties: Record<string, OptionSchema>;
  "x-groups": string[];
}

export interface Problem {
  error?: string;
  question?: string | null;
  answers?: { label: string; options: SettingsValues }[];
  option?: string | null;
}

export interface Job<Result = null> extends Problem {
  state: "absent" | "waiting" | "running" | "done" | "failed" | "cancelled";
  result?: Result;
  done?: number;
  total?: number;
  stage?: string;
  /** Of a replay. */
  address?: string;
  is_twin?: boolean;
}

export interface Run {
  number: number;
  started: string;
  /** It changes with the size or the time of any file that the run read. */
  files?: string;
  values: SettingsValues;
  job: Job;
  method?: string;
  trained_until?: string;
  seconds?: number;
  outcomes?: Record<string, Standing>;
  /** One for each target, once the run has been tested on the final period. */
  final_outcomes?: (Standing | null)[];
}

export type SourceRole = "source" | "lab_source";

export interface Settings {
  text: string;
  values: SettingsValues;
  /** It changes with the text and with the data. */
  revision: string;
  /** It names the data, once that has been read. */
  data: string | null;
  reading: Job;
  /** By the key of each source that the settings name. */
  pulls: Partial<Record<SourceRole, Job<{ rows: number; rows_fetched: number; notes: string[] }>>>;
  pulled_into: Partial<Record<SourceRole, string>>;
  fault: string | null;
  undo: string | null;
  redo: string | null;
  /** The file began in the workbench, and has never had a final period. */
  wants_final_period: boolean;
  runs: Run[];
}

export interface Tag {
  name: string;
  unit: string;
  description: string;
  levels: string[];
}

export interface Data {
  start: string;
  end: string;
  timezone: string | null;
  rows: number;
  period_s: number;
  notes: string[];
  files: { file: string; role: "process" | "lab"; read_as: string; preview: { columns: string[]; rows: string[][] } }[];
  tags: Tag[];
  target_choices: { name: string; role: "process" | "lab"; count: number; levels: string[] }[];
  /** Why the chosen target cannot be had from the files. */
  problem?: Problem;
  has_report_times: boolean;
  targets: Record<string, { count: number; unit: string; grades: string[] }>;
  final_period: { train_until: string; results: number } | null;
}

export interface Series {
  times: number[];
  values: Values;
}

export interface Results extends Series {
  left_out: string[];
  stamps: string[];
  is_thinned: boolean;
}

export interface LeftOut {
  steps: number;
  steps_left_out: number;
  results: number;
  results_left_out: number;
  by_conditions: Span[];
  by_skip: { entry: string; name: string | null; start_ms: number; end_ms: number }[];
  final_from_ms: number | null;
  batch_starts_ms: number[];
}

export interface Relation {
  lag_s: number;
  lags_s: number[];
  correlations: number[];
  times: number[];
  readings: number[];
  values: number[];
}

export interface Period {
  start: string;
  end: string;
}

export interface Faults {
  shutdowns: Period[];
  tags: {
    name: string;
    unusable: string | null;
    fault_periods: (Period & { fault: string })[];
    duplicates: { original: string } | null;
  }[];
}

export interface RankedTag {
  tag: string;
  dead_time_s: number;
  worth: number;
  likely?: boolean;
}

export interface Ranking {
  selected: RankedTag[];
  candidates: RankedTag[];
  classes: Record<string, string>;
  stand_ins: Record<string, string>;
  dropped: Record<string, string>;
}

export interface Scores {
  rmse: number;
  mae: number;
  r2: number | null;
}

export interface Judged {
  verdict: string;
  outcome: Standing | null;
  results_scored: number;
  scores: Record<string, Scores>;
  grades?: { order: string[]; accuracy: Record<string, number> } | null;
}

export interface Comparison {
  notes: string[];
  targets: Record<
    string,
    {
      results_scored: number;
      graded: boolean;
      methods: (Scores & {
        method: string;
        baseline: boolean;
        accuracy: number | null;
        coverage: number | null;
        against: Record<string, { ratio: number; range: number[]; outcome: Standing }>;
      })[];
    }
  >;
}

export interface TargetSummary extends Judged {
  coverage: number;
  distrusted: number;
  responses: { tag: string; gain: number; effect: number; dead_time_s: number | null }[];
}

export interface Summary {
  tags: string[];
  units: Record<string, string>;
  notes: string[];
  targets: Record<string, TargetSummary>;
  plant: { trust: { verdict: string; reasons: string[] } } | null;
}

export interface Backtest extends Series {
  lower: Values;
  upper: Values;
  results: Series & { distrusted: boolean[] };
  span: Span;
  coverage: number;
}

export interface Explanation extends Terms {
  time: string;
  estimate: number;
  base: number;
}

export interface WhatIf {
  times: number[];
  estimate: number[];
  without_moves: number[];
  reasons: string[];
}

export interface Advice {
  verdict: string;
  outcome: string;
  time: string;
  handles: Record<string, { present: number; advised: number; move: number; held: string | null }>;
  notes: string[];
}

/** What each job of a run gives. */
export interface Studies {
  fit: Summary;
  unused: Record<string, RankedTag[]>;
  final: Record<string, Judged & { since: string; until: string }>;
  advice: Advice;
  export: Judged & { target: string; dialect: string; files: string[] };
  replay: null;
}

export interface Findings {
  faults: Faults;
  leaks: Record<string, string>;
  ranking: Record<string, Ranking>;
}
