// Search the tags, and choose those to trend.

import { useState } from "preact/hooks";
import { Badge } from "../../shared/Badge.tsx";
import { useRoving } from "../../shared/roving.ts";
import { matches } from "../bench.ts";
import { JobLine, TagName } from "../parts.tsx";
import { counted } from "../words.ts";
import type { Remark } from "./marks.ts";
import { MOST_TRENDS, type Stack } from "./stack.ts";

const MOST_LISTED = 150;

export function Remarks({ remarks }: { remarks: Remark[] }) {
  return remarks.map(({ word, why, tone }) => (
    <Badge tone={tone} title={why}>
      {word}
    </Badge>
  ));
}

export function TagList({ stack: { tags, shown, toggle, marks } }: { stack: Stack }) {
  const [search, setSearch] = useState("");
  const [onlyMarked, setOnlyMarked] = useState(false);
  const roving = useRoving<HTMLUListElement>();
  const found = tags.filter((tag) => matches(tag, search) && (!onlyMarked || marks.remarksOn(tag.name).length));
  return (
    <section id="tags" class="side">
      <input
        type="search"
        aria-label="Search tags"
        placeholder={`Search ${counted(tags.length, "tag")}`}
        onInput={(event) => setSearch(event.currentTarget.value)}
        onKeyDown={(event) => event.key === "Enter" && found[0] && toggle(found[0].name)}
      />
      <label class="inline">
        <input type="checkbox" onChange={(event) => setOnlyMarked(event.currentTarget.checked)} />
        Only marked tags
      </label>
      <JobLine job={marks.faults.job} doing="Looking for faults" onAgain={marks.faults.again} />
      {marks.leaks.job?.state === "failed" && <JobLine job={marks.leaks.job} doing="" onAgain={marks.leaks.again} />}
      <ul {...roving} aria-label="Tags">
        {found.slice(0, MOST_LISTED).map((tag) => (
          <li key={tag.name}>
            <button aria-pressed={shown.some((one) => one.name === tag.name)} onClick={() => toggle(tag.name)}>
              <TagName tag={tag} /> <Remarks remarks={marks.remarksOn(tag.name)} />
            </button>
          </li>
        ))}
      </ul>
      <p class="aside">
        {!found.length && "No tag has all of those words in its name or description."}
        {found.length > MOST_LISTED && `${found.length - MOST_LISTED} more match. Add a word to narrow the search. `}
        {shown.length >= MOST_TRENDS && "The stack is full, so a new trend takes the place of the oldest."}
      </p>
    </section>
  );
}
