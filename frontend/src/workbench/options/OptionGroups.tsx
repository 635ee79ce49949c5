// Whole groups of options, each folded away until it is wanted.

import { allTags, useBench } from "../bench.ts";
import { OptionField } from "./OptionField.tsx";

export function OptionGroup({ group, title, without = [] }: { group: string; title?: string; without?: string[] }) {
  const { schema, settings } = useBench();
  const own = Object.keys(schema.properties).filter(
    (name) => schema.properties[name]!["x-group"] === group && !without.includes(name),
  );
  const given = own.filter((name) => settings.values[name] !== undefined).length;
  return (
    <details class="group">
      <summary>
        {title ?? group} {given > 0 && <span class="aside">{given} set</span>}
      </summary>
      <div class="options">
        {own.map((name) => (
          <OptionField key={name} name={name} />
        ))}
      </div>
    </details>
  );
}

/** The names that fields offer as one types. */
export function NameLists() {
  const { data, settings } = useBench();
  if (!data) return null;
  const lists = {
    "tag-names": allTags(data, settings.values).map((tag) => tag.name),
    "target-names": Object.keys(data.targets),
  };
  return Object.entries(lists).map(([id, offered]) => (
    <datalist id={id}>
      {offered.map((name) => (
        <option value={name} />
      ))}
    </datalist>
  ));
}
