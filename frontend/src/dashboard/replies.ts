// The parts of the service's replies that the dashboard reads. `live/web/replies.py` describes them in full.

/** A number, or a grade's name. */
export type Value = number | string | null;
export type Status = "good" | "uncertain" | "bad";
export type Ends = [low: number | null, high: number | null];

export interface Estimate {
  time: string;
  estimate: Value;
  lower: Value;
  upper: Value;
  forecast_time?: string;
  forecast?: number | null;
  forecast_lower?: number | null;
  forecast_upper?: number | null;
  p_off_specification: number | null;
  sample_advised: boolean;
  status: Status;
  reason: string;
  version: string;
  published: string | null;
}

export interface Accuracy {
  results: number;
  distrusted: number;
  against: Record<string, { ratio: number }>;
  error_ratio: number | null;
  coverage: number | null;
  warnings: string[];
}

export interface Target extends Estimate {
  target: string;
  grades: string[];
  coverage: number;
  specification: Ends;
  health: Accuracy;
}

export interface Sensor {
  name: string;
  failure: string | null;
  version: string | null;
  frozen: boolean;
  period_s: number | null;
  stale_after_s: number | null;
  targets: Target[];
}

export interface Plant {
  name: string;
  timezone: string;
  time: string;
  shadow: boolean;
  journal_error: string | null;
  disk_warning: string | null;
  connections: Record<string, string | null>;
  sensors: Sensor[];
}

export interface Entry {
  reported: string;
  value: Value;
  source: string;
  who: string;
  comment: string;
}

export interface Result extends Entry {
  sampled: string;
  distrusted: boolean;
  earlier_entries: Entry[];
}

export interface ResultCheck {
  sampled: string;
  is_known: boolean;
  doubts: string[];
}

export interface Receipt {
  accepted: number;
  notes?: string[];
}

export interface Notice {
  time: string;
  kind: string;
  text: string;
  who: string;
}

export interface Input {
  tag: string;
  health: string;
  since: string;
  treatment: "as read" | "corrected" | "filtered" | "replaced";
  stand_ins: string[];
  offset: number | null;
  derived: boolean;
  in_service: boolean;
  valid_range: Ends | null;
  set_range: Ends | null;
}

export interface Move {
  time: string;
  since: string;
  estimate: number;
  base: number;
  tags: Record<string, number>;
  others: Record<string, number>;
  readings: Record<string, number | string>;
}
