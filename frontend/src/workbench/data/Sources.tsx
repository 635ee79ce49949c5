// Name a historian or a LIMS, search its tags, and pull them into the project.

import { useRef, useState } from "preact/hooks";
import { post, request } from "../../shared/api.ts";
import { Dialog, Field, type Typed, useSubmit } from "../../shared/forms.tsx";
import { isTable, names, set, useBench } from "../bench.ts";
import { isUnderWay } from "../loading.ts";
import { Chips } from "../options/OptionField.tsx";
import { Fault, JobLine, TagName } from "../parts.tsx";
import type { Json, SourceRole, Tag } from "../replies.ts";
import { counted, written } from "../words.ts";

const ROLES: Record<SourceRole, string> = { source: "Process readings", lab_source: "Lab results" };
const SEARCH_SECONDS = 180;
const MOST_LISTED = 200;

type Table = Record<string, Json>;

/** The form has the usual keys. Any others that the settings hold are kept. */
function tableOf(typed: Typed, before: Table, tags: string[]): Table {
  const text = (name: string) => typed(name).trim() || undefined;
  const [rows, secret] = [text("rows"), text("secret")];
  const isQuery = /^(select|with)\s/i.test(rows ?? "");
  const place = secret && { [typed("secret-in")]: secret };
  const isToken = !text("username") && /^https?:/i.test(typed("url").trim());
  const given = {
    ...before,
    ...Object.fromEntries(["url", "username", "ca_certificate", "since", "until"].map((name) => [name, text(name)])),
    table: isQuery ? undefined : rows,
    query: isQuery ? rows : undefined,
    password: isToken ? undefined : place,
    token: isToken ? place : undefined,
    tags: tags.length ? tags : undefined,
  };
  return JSON.parse(JSON.stringify(given));
}

function SourceForm({ role, onClose }: { role: SourceRole; onClose: () => void }) {
  const { settings, path, edit } = useBench();
  const [before] = useState(isTable(settings.values[role]) ? settings.values[role] : {});
  const [url, setUrl] = useState(written(before.url));
  const [tags, setTags] = useState(names(before.tags));
  const [found, setFound] = useState<Tag[]>();
  const isSearch = useRef(true); // which of the two buttons sent the form
  const hasTables = !/^(https?|opc\.tcp):/i.test(url.trim());
  const secret = [before.password, before.token].find(isTable) ?? {};

  const form = useSubmit(async (typed) => {
    const table = tableOf(typed, before, tags);
    if (isSearch.current) {
      const how = { method: "POST", body: JSON.stringify({ table, words: typed("words") }) };
      return setFound(await request<Tag[]>(path(`sources/${role}/search`), SEARCH_SECONDS, how));
    }
    await edit(`Pull the ${ROLES[role].toLowerCase()} from ${table.url}`, set(role, table));
    await post(path(`sources/${role}/pull`), {});
    onClose();
  });
  const choose = (chosen: string[], isIn: boolean) =>
    setTags([...tags.filter((tag) => !chosen.includes(tag)), ...(isIn ? chosen : [])]);

  return (
    <Dialog id="source-form" title={`Pull the ${ROLES[role].toLowerCase()}`} onClose={onClose}>
      <form onSubmit={form.onSubmit}>
        <div class="row">
          <Field
            label="Address"
            name="url"
            required
            wide
            value={url}
            onInput={(event) => setUrl(event.currentTarget.value)}
          />
          {hasTables && (
            <Field label="Table, or a query" name="rows" wide defaultValue={written(before.query ?? before.table)} />
          )}
        </div>
        <p class="aside">Such as postgresql://host/plant, https://host/piwebapi or opc.tcp://host:4840.</p>
        <div class="row">
          <Field label="User, if any" name="username" defaultValue={written(before.username)} />
          <label>
            Its password or token is in
            <select name="secret-in">
              <option value="file">a file in the project</option>
              <option value="env" selected={"env" in secret}>
                an environment variable
              </option>
            </select>
          </label>
          <Field label="Named" name="secret" wide defaultValue={written(secret.file ?? secret.env)} />
        </div>
        <div class="row">
          <Field label="From, such as 365d or 2025-01-01" name="since" defaultValue={written(before.since)} />
          <Field label="Until" name="until" placeholder="now" defaultValue={written(before.until)} />
          <Field
            label="File of the plant's own authority, if any"
            name="ca_certificate"
            wide
            defaultValue={written(before.ca_certificate)}
          />
        </div>
        <div class="row">
          <Field
            label="Search its tags"
            name="words"
            type="search"
            wide
            placeholder="words, or a pattern such as TI*"
          />
          <button disabled={form.isBusy} onClick={() => (isSearch.current = true)}>
            Search
          </button>
          {!!found?.length && (
            <button
              type="button"
              onClick={() =>
                choose(
                  found.map((tag) => tag.name),
                  true,
                )
              }
            >
              Choose all {found.length}
            </button>
          )}
        </div>
        {form.isBusy && <progress aria-label="Asking the source" />}
        <div class="scroll">
          {found?.slice(0, MOST_LISTED).map((tag) => (
            <label class="check" key={tag.name}>
              <input
                type="checkbox"
                checked={tags.includes(tag.name)}
                onChange={(event) => choose([tag.name], event.currentTarget.checked)}
              />
              <TagName tag={tag} />
            </label>
          ))}
        </div>
        <p class="aside" role="status">
          {found?.length === 0 && "No tag matches. "}
          {found && found.length > MOST_LISTED && `Only the first ${MOST_LISTED} are listed. `}
          {tags.length
            ? `${counted(tags.length, "tag")} chosen:`
            : hasTables
              ? "With no tag chosen, all are pulled."
              : "Choose the tags to pull."}
        </p>
        <div class="scroll">
          <Chips items={tags.map((tag) => [tag, () => choose([tag], false)])} />
        </div>
        <Fault text={form.answer?.text} />
        <div class="row">
          <button
            class="main"
            disabled={form.isBusy || !(hasTables || tags.length)}
            onClick={() => (isSearch.current = false)}
          >
            Pull
          </button>
          <button type="button" onClick={onClose}>
            Cancel
          </button>
        </div>
      </form>
    </Dialog>
  );
}

function Source({ role, table, onChange }: { role: SourceRole; table: Table; onChange: () => void }) {
  const { settings, path, edit, attempt } = useBench();
  const job = settings.pulls[role];
  const act = (what: string) => attempt(post(path(`sources/${role}/${what}`), {}));
  return (
    <div class="source">
      <p>
        {ROLES[role]} from {written(table.url)} <span class="aside">{written(table.table)}</span>
      </p>
      {job?.result && (
        <p class="aside">
          {counted(job.result.rows, "row")}, of which the last pull fetched{" "}
          {job.result.rows_fetched.toLocaleString("en")}. {job.result.notes.join(" ")}
        </p>
      )}
      <JobLine job={job} doing="Pulling" onCancel={() => act("cancel")} />
      {!isUnderWay(job) && (
        <div class="row">
          <button onClick={() => act("pull")}>{job?.result ? "Pull what is new" : "Pull"}</button>
          <button onClick={onChange}>Change</button>
          <button onClick={() => attempt(edit(`Stop pulling from ${written(table.url)}`, set(role)))}>Remove</button>
        </div>
      )}
    </div>
  );
}

export function Sources() {
  const { values } = useBench().settings;
  const [open, setOpen] = useState<SourceRole>();
  const roles = Object.keys(ROLES) as SourceRole[];
  const offers = { source: "Pull from a historian", lab_source: "Pull from a LIMS" };
  return (
    <div id="sources">
      {roles.map((role) => {
        const table = values[role];
        return isTable(table) && <Source role={role} table={table} onChange={() => setOpen(role)} />;
      })}
      {roles.map(
        (role) =>
          !isTable(values[role]) && (
            <>
              <button onClick={() => setOpen(role)}>{offers[role]}</button>{" "}
            </>
          ),
      )}
      {open && <SourceForm role={open} onClose={() => setOpen(undefined)} />}
    </div>
  );
}
