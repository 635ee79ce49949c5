// Step 3: leave out periods and results, and add run conditions and formulas. Each is a line of the settings.

import { useRef, useState } from "preact/hooks";
import { percent } from "../../shared/format.ts";
import { Field, useSubmit } from "../../shared/forms.tsx";
import { useRoving } from "../../shared/roving.ts";
import { add, asTable, names, remove, setEntry, useBench, useData } from "../bench.ts";
import { openOnKey } from "../keyboard.ts";
import { type Stack, useStack } from "../look/stack.ts";
import { TagList } from "../look/TagList.tsx";
import { type Brushed, TrendStack, valueInWords } from "../look/TrendStack.tsx";
import { Chips } from "../options/OptionField.tsx";
import { NameLists } from "../options/OptionGroups.tsx";
import { Fault } from "../parts.tsx";
import { counted, periodEnds } from "../words.ts";

const MOST_RESULTS_LISTED = 200;

function Effect({ stack: { marks, target, targets } }: { stack: Stack }) {
  if (!marks.leftOut) return null;
  const { steps, steps_left_out, results, results_left_out } = marks.leftOut;
  return (
    <p id="effect" role="status" class="callout advice">
      {steps_left_out || results_left_out ? (
        <>
          {percent(steps_left_out / steps)} of the steps
          {target !== undefined && ` and ${results_left_out} of ${counted(results, "result")}`}
          {targets.length > 1 && ` of ${targets[0]}`} are left out.
        </>
      ) : (
        "Nothing is left out."
      )}
    </p>
  );
}

function Periods({ stack, brushed, onDone }: { stack: Stack; brushed?: Brushed; onDone: () => void }) {
  const { settings, edit, attempt } = useBench();
  const { view, shown, target, marks } = stack;
  const [from, to] = periodEnds(brushed?.span ?? view.span ?? [], view.clock);
  const form = useSubmit(async (typed) => {
    const entry = `${typed("tag") && `${typed("tag")}=`}${typed("from").trim()}..${typed("to").trim()}`;
    await edit(`Leave out ${entry}`, add("skip", entry));
    onDone();
  });
  const measured = shown.map((tag) => tag.name).filter((name) => !asTable(settings.values.derived).has(name));
  const singles = [...new Set([brushed?.tag, target, ...measured])].filter(
    (name) => name === target || measured.includes(name!),
  );
  const skip = names(settings.values.skip);
  const shutdowns = (marks.faults.result?.shutdowns ?? [])
    .map(({ start, end }) => `${start}..${end}`)
    .filter((entry) => !skip.includes(entry));
  const field = { required: true, placeholder: view.clock(view.whole[0]) };
  return (
    <>
      <h3>Leave out a period</h3>
      <form id="leave-out" class="row" onSubmit={form.onSubmit}>
        <div class="halves" key={`${from} ${to}`}>
          <Field label="From" name="from" defaultValue={from} {...field} />
          <Field label="To" name="to" defaultValue={to} {...field} />
        </div>
        <label class="wide">
          For
          <select name="tag">
            <option value="">All tags and results</option>
            {singles.map(
              (name) =>
                name && (
                  <option key={name} value={name}>
                    Only {name}
                  </option>
                ),
            )}
          </select>
        </label>
        <button class={brushed && "main"}>Leave out</button>
      </form>
      <Fault text={form.answer?.text} />
      {shutdowns.length > 0 && (
        <button
          onClick={() => attempt(edit("Leave out the shutdowns", ...shutdowns.map((entry) => add("skip", entry))))}
        >
          Leave out {counted(shutdowns.length, "shutdown")}
        </button>
      )}
      <Chips items={skip.map((entry) => [entry, () => attempt(edit(`Bring back ${entry}`, remove("skip", entry)))])} />
    </>
  );
}

function Conditions({ stack }: { stack: Stack }) {
  const { settings, edit, attempt } = useBench();
  const fields = useRef<HTMLFormElement>(null);
  const form = useSubmit(async (typed) => {
    const condition = `${typed("tag").trim()} ${typed("test")} ${typed("value").trim()}`;
    await edit(`Run only when ${condition}`, add("keep_when", condition));
    stack.show(typed("tag").trim());
    fields.current?.reset();
  });
  const conditions = names(settings.values.keep_when);
  return (
    <>
      <h3>Run only when</h3>
      <form id="condition" class="adding" ref={fields} onSubmit={form.onSubmit}>
        <input name="tag" aria-label="Tag" placeholder="tag" list="tag-names" autocomplete="off" required />
        <select name="test" aria-label="Comparison">
          {[">", "<", ">=", "<=", "==", "!="].map((test) => (
            <option>{test}</option>
          ))}
        </select>
        <input name="value" aria-label="Value" placeholder="value" class="short" autocomplete="off" required />
        <button>Add</button>
      </form>
      <Fault text={form.answer?.text} />
      <Chips items={conditions.map((one) => [one, () => attempt(edit(`Remove ${one}`, remove("keep_when", one)))])} />
    </>
  );
}

/** A formula has no escapes, but it joins quoted parts that stand side by side. */
function inAFormula(tag: string): string {
  if (/^[a-z_]\w*$/i.test(tag)) return tag;
  if (tag.includes("'") && !tag.includes('"')) return `"${tag}"`;
  return `'${tag.replaceAll("'", `' "'" '`)}'`;
}

function Formulas({ stack }: { stack: Stack }) {
  const { settings, edit, attempt } = useBench();
  const derived = [...asTable(settings.values.derived)];
  const fields = useRef<HTMLFormElement>(null);
  const form = useSubmit(async (typed) => {
    const name = typed("name").trim();
    await edit(`Derive ${name}`, setEntry("derived", name, typed("formula").trim()));
    stack.show(name);
    fields.current?.reset();
  });

  function insert(select: HTMLSelectElement) {
    const input = select.form!.elements.namedItem("formula") as HTMLInputElement;
    input.setRangeText(inAFormula(select.value), input.selectionStart!, input.selectionEnd!, "end");
    select.value = "";
    input.focus();
  }

  return (
    <>
      <h3>Derive a tag</h3>
      <form id="formula" ref={fields} onSubmit={form.onSubmit}>
        <div class="adding">
          <input
            name="name"
            aria-label="Name of the derived tag"
            placeholder="name"
            class="short"
            autocomplete="off"
            required
          />
          <input name="formula" aria-label="Formula" placeholder="steam / feed" autocomplete="off" required />
        </div>
        <div class="adding">
          <select aria-label="Insert a tag" onKeyDown={openOnKey} onChange={(event) => insert(event.currentTarget)}>
            <option value="">Insert a tag</option>
            {[...new Set([...stack.shown, ...stack.tags].map((tag) => tag.name))].map((name) => (
              <option value={name}>{name}</option>
            ))}
          </select>
          <button>Add</button>
        </div>
      </form>
      <p class="aside">Also log, sqrt, min, max, lag(x, '10min') and filter(x, '1h').</p>
      <Fault text={form.answer?.text} />
      <Chips
        items={derived.map(([name, formula]) => [
          `${name} = ${formula}`,
          () => attempt(edit(`Remove ${name}`, setEntry("derived", name))),
        ])}
      />
    </>
  );
}

/** The same as clicking on the trend, for the keyboard. */
function ResultsInView({
  stack: { results, view, target },
  onResult,
}: {
  stack: Stack;
  onResult: (at: number) => void;
}) {
  const roving = useRoving<HTMLTableSectionElement>();
  const [isOpen, setOpen] = useState(false);
  const grades = useData().targets[target ?? ""]?.grades ?? [];
  if (!results) return null;
  const [from, to] = view.shown;
  const places = [...results.times.keys()].filter((at) => from <= results.times[at]! && results.times[at]! <= to);
  return (
    <details class="group" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{counted(places.length, "lab result")} in view</summary>
      <div class="scroll">
        <table id="results">
          <tbody {...roving}>
            {places.slice(0, isOpen ? MOST_RESULTS_LISTED : 0).map((at) => (
              <tr key={results.stamps[at]}>
                <th scope="row">
                  <time>{view.clock(results.times[at]!)}</time>
                </th>
                <td class="figure">{valueInWords(results.values[at] ?? NaN, grades)}</td>
                <td class="buttons">
                  <button onClick={() => onResult(at)}>
                    {results.left_out[at] === "rejected" ? "Accept" : "Reject"}
                  </button>
                </td>
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {places.length > MOST_RESULTS_LISTED && <p class="aside">Zoom in to list the later ones.</p>}
    </details>
  );
}

export function CleanPage() {
  const { edit, attempt } = useBench();
  const stack = useStack();
  const [brushed, setBrushed] = useState<Brushed>();
  const { results, target, marks, view } = stack;

  function onResult(at: number) {
    const time = results!.times[at]!;
    if (results!.left_out[at] !== "rejected")
      return attempt(edit(`Reject the result of ${view.clock(time)}`, add("skip", `${target}=${results!.stamps[at]}`)));
    const covering = marks.leftOut?.by_skip.filter(
      (one) => one.name === target && one.start_ms <= time && time <= one.end_ms,
    );
    attempt(
      edit(`Accept the result of ${view.clock(time)}`, ...(covering ?? []).map((one) => remove("skip", one.entry))),
    );
  }

  return (
    <div class="with-side with-panel">
      <TagList stack={stack} />
      <TrendStack
        stack={stack}
        hint="Drag across a trend to mark a period. Click a lab result to reject it, and again to accept it."
        brushed={brushed}
        onBrush={setBrushed}
        onResult={onResult}
      />
      <section id="cleaning" class="side">
        <Effect stack={stack} />
        <Periods stack={stack} brushed={brushed} onDone={() => setBrushed(undefined)} />
        <Conditions stack={stack} />
        <Formulas stack={stack} />
        <ResultsInView stack={stack} onResult={onResult} />
      </section>
      <NameLists />
    </div>
  );
}
