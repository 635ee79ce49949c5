// The field of any option, made from its schema.

import { useId, useState } from "preact/hooks";
import { typedNumber } from "../../shared/forms.tsx";
import { add, asList, type Change, isTable, names, remove, set, setEntry, useBench } from "../bench.ts";
import { Fault } from "../parts.tsx";
import type { Json, OptionSchema } from "../replies.ts";
import { written } from "../words.ts";

const LISTS_OF_TAGS = ["tags", "include", "exclude", "not_interpolated"];

interface Control {
  id: string;
  name: string;
  about: OptionSchema;
  value: Json | undefined;
  /** Resolves to whether the change was taken. */
  change: (words: string, make: () => Change) => Promise<boolean>;
}

const takes = (about: { type?: string | string[] } | undefined, type: string) => [about?.type].flat().includes(type);

/** A value of no stated type, such as a model's setting, is a number or a truth if it looks like one. */
function typedValue(text: string, about: { type?: string | string[] } | undefined): Json {
  if (!about?.type && /^(true|false|-?\d+(\.\d+)?(e-?\d+)?)$/.test(text)) return JSON.parse(text);
  return !takes(about, "string") && (takes(about, "number") || takes(about, "integer")) ? typedNumber(text) : text;
}

function defaultInWords({ default: usual, "x-unset": unset }: OptionSchema): string {
  return unset ?? (typeof usual === "boolean" ? (usual ? "yes" : "no") : written(usual));
}

function OneOf({ id, name, about, value, change }: Control) {
  const choices: [string, Json][] = about.enum?.map((one) => [one, one]) ?? [
    ["yes", true],
    ["no", false],
  ];
  if (value !== undefined && !choices.some(([, one]) => one === value)) choices.push([written(value), value]);
  function onChange(words: string) {
    change(words || "the default", () => set(name, new Map(choices).get(words)));
  }
  return (
    <select
      id={id}
      value={choices.find(([, one]) => one === value)?.[0] ?? ""}
      onChange={(event) => onChange(event.currentTarget.value)}
    >
      <option value="">{defaultInWords(about) ? `Default: ${defaultInWords(about)}` : "Not set"}</option>
      {choices.map(([words]) => (
        <option value={words}>{words}</option>
      ))}
    </select>
  );
}

/** It keeps what is being typed, and follows the settings when they change. */
export function TextBox(props: {
  id?: string;
  label?: string;
  text: string;
  hint?: string;
  /** If it throws, the box goes back to the text in force. */
  onText: (text: string) => unknown;
}) {
  const [draft, setDraft] = useState<{ from: string; text: string }>();
  if (draft && draft.from !== props.text) setDraft(undefined);
  async function onChange(text: string) {
    try {
      await props.onText(text);
    } catch {
      setDraft(undefined);
    }
  }
  return (
    <input
      id={props.id}
      aria-label={props.label}
      autocomplete="off"
      placeholder={props.hint}
      value={draft?.text ?? props.text}
      onInput={(event) => setDraft({ from: props.text, text: event.currentTarget.value })}
      onChange={(event) => onChange(event.currentTarget.value.trim())}
    />
  );
}

function Single({ id, name, about, value, change }: Control) {
  const onText = (text: string) =>
    change(text || "the default", () => set(name, text ? typedValue(text, about) : undefined));
  return <TextBox id={id} text={written(value)} hint={defaultInWords(about)} onText={onText} />;
}

function Several({ id, name, about, value, change }: Control) {
  const { settings } = useBench();
  const isKeyed = about.additionalProperties !== undefined;
  const form = (about["x-metavar"] ?? "").toLowerCase().replace(/[[\]]/g, "");
  const [keyHint = "", valueHint = ""] = isKeyed ? form.split("=") : ["", form];
  const items: [string, Change][] = isTable(value)
    ? Object.entries(value).map(([key, one]) => [`${key} = ${written(one)}`, setEntry(name, key)])
    : isKeyed
      ? asList(value === undefined ? value : [value]).map((one) => [written(one), set(name)])
      : asList(value).map((one) => [written(one), remove(name, one)]);
  const targets = names(settings.values.target);

  async function onSubmit(event: SubmitEvent) {
    event.preventDefault();
    const element = event.currentTarget as HTMLFormElement;
    const [key = "", text = ""] = ["key", "value"].map((part) => String(new FormData(element).get(part) ?? "").trim());
    const make = () => (isKeyed ? setEntry(name, key, typedValue(text, about.additionalProperties)) : add(name, text));
    if (await change(isKeyed ? `${key} = ${text}` : `add ${text}`, make)) element.reset();
  }

  const field = { autocomplete: "off", required: true };
  return (
    <>
      <form class="adding" onSubmit={onSubmit}>
        {isKeyed && (
          <input
            {...field}
            name="key"
            aria-label={`${about.title}: ${keyHint}`}
            placeholder={keyHint}
            list={keyHint === "tag" ? "tag-names" : keyHint === "target" ? "target-names" : undefined}
            defaultValue={keyHint === "target" && targets.length === 1 ? targets[0] : ""}
          />
        )}
        <input
          {...field}
          id={id}
          name="value"
          placeholder={valueHint}
          list={valueHint === "tag" || LISTS_OF_TAGS.includes(name) ? "tag-names" : undefined}
        />
        <button>Add</button>
      </form>
      <Chips items={items.map(([text, undoing]) => [text, () => change(`remove ${text}`, () => undoing)])} />
    </>
  );
}

export function Chips({ items }: { items: [text: string, onRemove: () => void][] }) {
  return (
    <ul class="chips">
      {items.map(([text, onRemove]) => (
        <li key={text}>
          <span>{text}</span>
          <button aria-label={`Remove ${text}`} onClick={onRemove}>
            ×
          </button>
        </li>
      ))}
    </ul>
  );
}

export function OptionField({ name, help }: { name: string; help?: string }) {
  const { schema, settings, edit } = useBench();
  const [fault, setFault] = useState("");
  const [id, about] = [useId(), schema.properties[name]!];

  async function change(words: string, make: () => Change) {
    try {
      await edit(`${about.title}: ${words}`, make());
      setFault("");
      return true;
    } catch (refusal) {
      setFault((refusal as Error).message);
      return false;
    }
  }

  const isSeveral = takes(about, "array") || about.additionalProperties !== undefined;
  const Shown = about.enum || takes(about, "boolean") ? OneOf : isSeveral ? Several : Single;
  return (
    <div class="option" data-option={name}>
      <label for={id}>{about.title}</label>
      <Shown id={id} name={name} about={about} value={settings.values[name]} change={change} />
      <p class="aside">{help ?? about.description}</p>
      <Fault text={fault} />
    </div>
  );
}
