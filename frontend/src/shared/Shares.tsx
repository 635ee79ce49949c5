// The terms of an explanation, as bars to either side of a line.

import { signed, significant } from "./format.ts";

const MOST_SHARES = 8;
const CORRECTIONS = "(corrections)";

type Share = [name: string, size: number];

export interface Terms {
  tags: Record<string, number>;
  others: Record<string, number>;
  readings: Record<string, number | string>;
}

/** The largest first, with the small ones as one. A correction is never among those. */
function sharesOf(terms: Terms): Share[] {
  const all = [...Object.entries(terms.tags), ...Object.entries(terms.others)].sort(
    ([, a], [, b]) => Math.abs(b) - Math.abs(a),
  );
  const felt = all.filter(([, size]) => Math.abs(size) > 1e-4 * Math.abs(all[0]![1]));
  const shown = felt.filter(([name], at) => at < MOST_SHARES || name === CORRECTIONS);
  const rest = felt.filter((share) => !shown.includes(share));
  return rest.length ? [...shown, [`(${rest.length} more)`, rest.reduce((sum, [, size]) => sum + size, 0)]] : shown;
}

/** `readingWord` stands before each tag's reading. */
export function Shares({ terms, readingWord }: { terms: Terms; readingWord: string }) {
  const shares = sharesOf(terms);
  const readings = new Map(Object.entries(terms.readings));
  const largest = Math.max(...shares.map(([, size]) => Math.abs(size)));
  return (
    <table id="why-terms">
      <tbody>
        {shares.map(([name, size]) => {
          const [reading, width] = [readings.get(name), (50 * Math.abs(size)) / largest];
          return (
            <tr>
              <th scope="row">
                {name}
                {reading !== undefined && (
                  <span class="aside">
                    {" "}
                    {readingWord} {typeof reading === "number" ? significant(reading, 5) : reading}
                  </span>
                )}
              </th>
              <td class="figure">{signed(size)}</td>
              <td class="track">
                <div
                  class={size < 0 ? "bar down" : "bar"}
                  style={{ width: `${width}%`, marginLeft: `${size < 0 ? 50 - width : 50}%` }}
                />
              </td>
            </tr>
          );
        })}
      </tbody>
    </table>
  );
}
