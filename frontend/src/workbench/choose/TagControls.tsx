// The cells in which an engineer says what is known of one tag.

import { add, asTable, type Change, names, remove, set, setEntry, useBench } from "../bench.ts";
import { TextBox } from "../options/OptionField.tsx";
import { written } from "../words.ts";

const USES = { "": "If it helps", include: "Include", exclude: "Exclude" };
const SIGNS = { "": "Any", "+": "Raises it", "-": "Lowers it" };
const ROLES = { "": "Input", analyzer: "Analyzer", spectrum: "Spectrum" };

/** The changes that bring a tag in, keep it out, or with "" leave that to the fit. */
export const usingAs = (tag: string, use: string): Change[] =>
  ["include", "exclude"].map((list) => (list === use ? add : remove)(list, tag));

function Cell(props: { label: string; value: string; among: Record<string, string>; onPick: (value: string) => void }) {
  return (
    <td>
      <select
        aria-label={props.label}
        class={props.value ? "given" : undefined}
        value={props.value}
        onChange={(event) => props.onPick(event.currentTarget.value)}
      >
        {Object.entries(props.among).map(([value, words]) => (
          <option value={value}>{words}</option>
        ))}
      </select>
    </td>
  );
}

export function TagControls({ tag, target }: { tag: string; target: string }) {
  const { settings, edit, attempt } = useBench();
  const { values } = settings;
  function change(words: string, ...changes: Change[]) {
    const work = edit(`${tag}: ${words.toLowerCase()}`, ...changes);
    attempt(work);
    return work;
  }
  const isAnalyzer = values.analyzer === tag || asTable(values.analyzer).get(target) === tag;
  const [noSign, noGain] = [setEntry("signs", tag), setEntry("gains", tag)];

  function setRole(role: string) {
    const ceased = values.analyzer === tag ? set("analyzer") : setEntry("analyzer", target);
    const analyzer = role === "analyzer" ? [setEntry("analyzer", target, tag)] : isAnalyzer ? [ceased] : [];
    change(ROLES[role as keyof typeof ROLES], ...analyzer, (role === "spectrum" ? add : remove)("spectrum", tag));
  }

  const setUse = (use: string) =>
    change(USES[use as keyof typeof USES], ...usingAs(tag, use), ...(use === "exclude" ? [noSign, noGain] : []));
  const setRange = (option: string, words: string, text: string, ...more: Change[]) =>
    change(`${words} ${text || "not known"}`, setEntry(option, tag, text || null), ...(text ? more : []));
  const use = (
    <Cell
      label={`Use of ${tag}`}
      value={["exclude", "include"].find((list) => names(values[list]).includes(tag)) ?? ""}
      among={USES}
      onPick={setUse}
    />
  );
  if (values.batch) return use; // signs, gains and analyzers do not go with batches
  return (
    <>
      {use}
      <Cell
        label={`Sign of ${tag}`}
        value={written(asTable(values.signs).get(tag))}
        among={SIGNS}
        onPick={(sign) => setRange("signs", "sign", sign, noGain)}
      />
      <td>
        <TextBox
          label={`Gain of ${tag}`}
          hint="low:high"
          text={written(asTable(values.gains).get(tag))}
          onText={(text) => setRange("gains", "gain", text, noSign)}
        />
      </td>
      <Cell
        label={`Role of ${tag}`}
        value={isAnalyzer ? "analyzer" : names(values.spectrum).includes(tag) ? "spectrum" : ""}
        among={ROLES}
        onPick={setRole}
      />
    </>
  );
}
