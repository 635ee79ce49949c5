// Step 4: the tags in order of worth, what the engineer knows of each, and what a fit has missed.

import { useState } from "preact/hooks";
import { Badge } from "../../shared/Badge.tsx";
import { duration } from "../../shared/format.ts";
import { allTags, entries, matches, names, useBench, useData } from "../bench.ts";
import { isUnderWay, useFindings, useRemembered, useStudy } from "../loading.ts";
import { Choice, Empty, JobLine, TagName, WorthBar } from "../parts.tsx";
import type { RankedTag, Ranking, Run } from "../replies.ts";
import { counted, forTheScreen } from "../words.ts";
import { TagControls, usingAs } from "./TagControls.tsx";

const [FIRST_SHOWN, MOST_UNUSED] = [60, 8];

/** Gives each tag's place in the table, its figures if it has any, and what was found of it. */
function findingsOf(ranking: Ranking | undefined) {
  const ranked = [...(ranking?.selected ?? []), ...(ranking?.candidates ?? [])];
  const [classes, standIns, dropped] = [ranking?.classes, ranking?.stand_ins, ranking?.dropped].map(entries<string>);
  return (tag: string) => {
    const place = ranked.findIndex((one) => one.tag === tag);
    if (place >= 0) return { place, figures: ranked[place], isSelected: place < ranking!.selected.length };
    if (dropped!.has(tag)) return { place: 3e6, words: `Not used: ${dropped!.get(tag)}` };
    if (standIns!.has(tag)) return { place: 1e6, words: `Adds nothing to ${standIns!.get(tag)}` };
    const kind = classes!.get(tag);
    return { place: 2e6, words: kind === "irrelevant" ? "No sign that it matters" : kind && `Not needed (${kind})` };
  };
}

const largest = (ranked: RankedTag[]) => Math.max(1e-9, ...ranked.map((one) => one.worth));

function RankedTags({ target }: { target: string }) {
  const { settings, schema } = useBench();
  const { job, result, again } = useFindings("ranking");
  const [search, setSearch] = useState("");
  const [most, setMost] = useState(FIRST_SHOWN);
  const ranking = entries(result).get(target);
  const finding = findingsOf(ranking);
  const rows = allTags(useData(), settings.values)
    .filter((tag) => !names(settings.values.target).includes(tag.name) && matches(tag, search))
    .map((tag) => ({ tag, ...finding(tag.name) }))
    .sort((a, b) => a.place - b.place);
  const mostWorth = largest([...(ranking?.selected ?? []), ...(ranking?.candidates ?? [])]);
  return (
    <section id="ranking" aria-busy={isUnderWay(job)}>
      <div class="row spread">
        <h2>Tags, by their worth</h2>
        <JobLine job={job} doing="Ranking the tags" onAgain={again} />
        <input
          type="search"
          aria-label="Search tags"
          placeholder="Search"
          onInput={(event) => setSearch(event.currentTarget.value)}
        />
      </div>
      <p class="aside">
        Worth is the share of the target's variance that a tag explains beside the others. The fit chooses tags by
        itself, so set only what you know.
        {names(settings.values.target).length > 1 && " A tag's use and sign hold for every target."}
      </p>
      <table>
        <thead>
          <tr>
            {["Tag", "Finding", "Worth"].map((title) => (
              <th>{title}</th>
            ))}
            <th class="figure">Dead time</th>
            {["Use", "A rise in it", "Gain", "Role"].map((title) => (
              <th>{title}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, most).map(({ tag, figures, isSelected, words }) => (
            <tr key={tag.name}>
              <th scope="row" class="names">
                <TagName tag={tag} />
              </th>
              {figures ? (
                <>
                  <td>
                    <Badge tone={isSelected ? "good" : "plain"}>{isSelected ? "selected" : "likely"}</Badge>
                  </td>
                  <td>
                    <WorthBar worth={figures.worth} most={mostWorth} />
                  </td>
                  <td class="figure">{figures.dead_time_s ? duration(figures.dead_time_s) : "none"}</td>
                </>
              ) : (
                <td colSpan={3} class="aside names">
                  {words && forTheScreen(words, schema)}
                </td>
              )}
              <TagControls tag={tag.name} target={target} />
            </tr>
          ))}
        </tbody>
      </table>
      {!rows.length && <p class="aside">No tag has all of those words in its name or description.</p>}
      {rows.length > most && (
        <button onClick={() => setMost(Infinity)}>Show {counted(rows.length - most, "more tag")}</button>
      )}
    </section>
  );
}

function BatchTags({ target }: { target: string }) {
  const { settings } = useBench();
  const apart = [settings.values.batch, settings.values.phase, ...names(settings.values.target)];
  const tags = useData().tags.filter((tag) => !apart.includes(tag.name));
  return (
    <section id="batch-tags">
      <h2>The tags</h2>
      <p>
        Tags are not ranked for batches, since the ranking knows nothing of a batch's age or totals. A fit sees each tag
        and its running total, and its report shows which matter. Exclude any that it should not see.
      </p>
      <table>
        <tbody>
          {tags.map((tag) => (
            <tr key={tag.name}>
              <th scope="row" class="names">
                <TagName tag={tag} />
              </th>
              <TagControls tag={tag.name} target={target} />
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}

function UnusedTags({ run, target }: { run: Run; target: string }) {
  const { settings, edit, attempt } = useBench();
  const { job, result, start, cancel } = useStudy(run.number, "unused");
  const ranked = entries(result).get(target)?.slice(0, MOST_UNUSED);
  const included = names(settings.values.include);
  return (
    <section id="unused">
      <div class="row spread">
        <h2>What run {run.number} may have missed</h2>
        <JobLine job={job} doing="Ranking the unused tags" onCancel={cancel} />
        {!result && !isUnderWay(job) && (
          <button onClick={() => start()}>Rank the unused tags against its errors</button>
        )}
      </div>
      {ranked && !ranked.some((one) => one.likely) && (
        <p>
          {ranked.length
            ? "No unused tag explains its errors better than chance would."
            : "It uses every tag that it may."}
        </p>
      )}
      {!!ranked?.length && (
        <table>
          <thead>
            <tr>
              <th>Unused tag</th>
              <th>Finding</th>
              <th>Share of the errors</th>
              <th class="figure">Dead time</th>
              <td />
            </tr>
          </thead>
          <tbody>
            {ranked.map(({ tag, worth, dead_time_s, likely }) => (
              <tr key={tag}>
                <th scope="row" class="names">
                  {tag}
                </th>
                <td>{likely ? <Badge tone="good">likely</Badge> : <span class="aside">Could be chance</span>}</td>
                <td>
                  <WorthBar worth={worth} most={largest(ranked)} />
                </td>
                <td class="figure">{dead_time_s ? duration(dead_time_s) : "none"}</td>
                <td class="buttons">
                  <button
                    aria-disabled={included.includes(tag)}
                    onClick={() => attempt(edit(`${tag}: include`, ...usingAs(tag, "include")))}
                  >
                    {included.includes(tag) ? "Included" : "Include"}
                  </button>
                </td>
              </tr>
            ))}
          </tbody>
        </table>
      )}
    </section>
  );
}

export function ChoosePage() {
  const { settings } = useBench();
  const targets = names(settings.values.target);
  const [picked, setPicked] = useRemembered("target", "");
  const target = targets.includes(picked) ? picked : targets[0];
  if (settings.values.flowsheet)
    return (
      <Empty title="There is nothing to choose" to="Fit">
        The flowsheet says which tags each duty sees.
      </Empty>
    );
  if (target === undefined)
    return (
      <Empty title="There is no target yet" to="Data">
        Tags are ranked by what they tell of the quality to estimate. Choose that first.
      </Empty>
    );
  const run = settings.runs.findLast((one) => entries(one.outcomes).has(target));
  return (
    <>
      <Choice label="Target" value={target} among={targets} onPick={setPicked} />
      {run && <UnusedTags key={run.number} run={run} target={target} />}
      {settings.values.batch ? <BatchTags target={target} /> : <RankedTags target={target} />}
    </>
  );
}
