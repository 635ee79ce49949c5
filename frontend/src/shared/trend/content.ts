// What a trend shows. Times are milliseconds since 1970, so that the repeated hour has its own place on the axis.

export type Values = (number | null)[];
export type Span = [from: number, to: number];

interface Drawn {
  /** Its entry in the legend, if it is to have one. */
  name?: string;
  colour: string;
}

/** A null breaks it. */
export interface Line extends Drawn {
  times: number[];
  values: Values;
  style: "solid" | "dotted" | "stepped" | "dots" | "rings";
  /** In pixels, of a line or a dot. */
  size?: number;
}

export interface Band extends Drawn {
  times: number[];
  lower: Values;
  upper: Values;
  isStepped?: boolean;
}

export interface Shade extends Drawn {
  spans: Span[];
}

export interface Levels extends Drawn {
  values: number[];
}

export interface TrendContent {
  span: Span;
  bands: Band[];
  lines: Line[];
  shades: Shade[];
  levels: Levels[];
  /** The words for the values 1, 2 and so on, if those are all that there are. */
  categories: string[];
  /** Says what lies under the pointer. A point within `reach` of the time counts as being there. */
  describe: (time: number, reach: number) => string;
}

/** The item that is closest to a time, if one is within `reach` of it. */
export function nearest<Item>(
  items: Item[],
  timeOf: (item: Item) => number,
  time: number,
  reach: number,
): Item | undefined {
  const distance = (item: Item) => Math.abs(timeOf(item) - time);
  return items.filter((item) => distance(item) <= reach).sort((a, b) => distance(a) - distance(b))[0];
}
