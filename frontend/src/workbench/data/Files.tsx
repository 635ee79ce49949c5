// Drop exports into the project, and say which of its files are the process's and which the lab's.

import { useEffect, useRef, useState } from "preact/hooks";
import { CHANGED, post, request, withQuery } from "../../shared/api.ts";
import { add, type Change, names, remove, set, useBench } from "../bench.ts";
import { Fault } from "../parts.tsx";
import { link } from "../places.ts";
import { Sources } from "./Sources.tsx";
import { size } from "../words.ts";

const ROLES = { files: "Process readings", lab: "Lab results" };
type Role = keyof typeof ROLES;

const UPLOAD_SECONDS = 3600;
const OF_THE_LAB = /(?<![a-z])(lab(or\w*|oratory)?|lims|assays?|quality|samples?)(?![a-z])|лаб/i;

function useUploads() {
  const { project, settings, edit } = useBench();
  const [[status, fault], setOutcome] = useState(["", ""]);

  async function upload(files: File[]) {
    const [changes, faults]: [Change[], string[]] = [[], []];
    const used = [...names(settings.values.files), ...names(settings.values.lab)];
    for (const file of files) {
      setOutcome([`Copying ${file.name} into the project`, ""]);
      try {
        if (file.size > project.most_upload_bytes)
          throw new Error(`${file.name} is too large to drop. Copy it into the project's folder, and pick it here.`);
        const { name } = await request<{ name: string }>(
          withQuery("api/uploads", { name: file.name }),
          UPLOAD_SECONDS,
          {
            method: "PUT",
            body: file,
          },
        );
        if (!name.endsWith(".toml") && !used.includes(name))
          changes.push(add(OF_THE_LAB.test(name) ? "lab" : "files", name));
      } catch (refusal) {
        faults.push((refusal as Error).message);
      }
    }
    const label = `Add ${changes.map((change) => change.value).join(", ")}`;
    if (changes.length) await edit(label, ...changes).catch((refusal: Error) => faults.push(refusal.message));
    dispatchEvent(new Event(CHANGED));
    setOutcome(["", faults.join(" ")]);
  }

  return { upload, status, fault };
}

function DropZone() {
  const { upload, status, fault } = useUploads();
  const [isOver, setOver] = useState(false);
  const picker = useRef<HTMLInputElement>(null);
  // The whole window takes a drop, or a near miss would make the browser leave the page.
  useEffect(() => {
    const stop = new AbortController();
    function onDrag(event: DragEvent) {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      setOver(event.type === "dragover");
      if (event.type === "drop") upload([...event.dataTransfer.files]);
    }
    for (const type of ["dragover", "dragleave", "drop"] as const) addEventListener(type, onDrag, stop);
    return () => stop.abort();
  });

  function onPicked(input: HTMLInputElement) {
    upload([...(input.files ?? [])]);
    input.value = "";
  }

  return (
    <>
      <div id="drop" class={isOver ? "over" : undefined}>
        <p>
          <strong>Drop the historian's and the lab's exports here</strong>
        </p>
        <p class="aside">CSV, Excel or Parquet, as they came. They are copied into the project, and never changed.</p>
        <input ref={picker} type="file" multiple hidden onChange={(event) => onPicked(event.currentTarget)} />
        <button onClick={() => picker.current?.click()}>Choose files</button>
        <p role="status">{status || null}</p>
      </div>
      <Fault text={fault} />
    </>
  );
}

function FileList() {
  const { project, settings, edit, attempt } = useBench();
  const roles = Object.keys(ROLES) as Role[];
  const roleOf = (file: string) => roles.find((role) => names(settings.values[role]).includes(file));
  const pulled = Object.values(settings.pulled_into).map((folder) => folder.replaceAll("\\", "/"));
  const sizes = new Map(
    project.exports.filter(({ name }) => !pulled.includes(name)).map(({ name, bytes }) => [name, size(bytes)]),
  );
  const files = [...new Set([...sizes.keys(), ...roles.flatMap((role) => names(settings.values[role]))])];

  function assign(file: string, role: Role | "") {
    const label = role ? `Use ${file} as ${ROLES[role].toLowerCase()}` : `Stop using ${file}`;
    attempt(edit(label, ...roles.map((one) => (one === role ? add : remove)(one, file))));
  }

  const flowsheet = typeof settings.values.flowsheet === "string" ? settings.values.flowsheet : "";
  const flowsheets = [...new Set([...project.flowsheets, flowsheet])].filter(Boolean);
  function assignFlowsheet(file: string, isUsed: boolean) {
    const changes = isUsed
      ? [set("flowsheet", file), ...["target", "lab", "lab_delay"].map((one) => set(one))]
      : [set("flowsheet")];
    attempt(edit(`${isUsed ? "Use" : "Stop using"} the flowsheet ${file}`, ...changes));
  }

  if (!files.length && !flowsheets.length) return null;
  return (
    <div class="scroll">
      <table id="files">
        <thead>
          <tr>
            <th>In the project's folder</th>
            <th class="figure">Size</th>
            <th>Use as</th>
          </tr>
        </thead>
        <tbody>
          {files.map((file) => (
            <tr key={file}>
              <th scope="row" class="names">
                {file}
              </th>
              <td class="figure aside">{sizes.get(file)}</td>
              <td>
                <select
                  aria-label={`Use ${file} as`}
                  value={roleOf(file) ?? ""}
                  onChange={(event) => assign(file, event.currentTarget.value as Role | "")}
                >
                  <option value="">Not used</option>
                  {roles.map((role) => (
                    <option value={role}>{ROLES[role]}</option>
                  ))}
                </select>
              </td>
            </tr>
          ))}
          {flowsheets.map((file) => (
            <tr key={file}>
              <th scope="row" class="names" colSpan={2}>
                {file}
              </th>
              <td>
                <select
                  aria-label={`Use ${file} as`}
                  value={file === flowsheet ? "flowsheet" : ""}
                  onChange={(event) => assignFlowsheet(file, !!event.currentTarget.value)}
                >
                  <option value="">Not used</option>
                  <option value="flowsheet">Flowsheet</option>
                </select>
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export function Files() {
  return (
    <section>
      <h2>Files</h2>
      <DropZone />
      <Sources />
      <FileList />
    </section>
  );
}

export function DemoOffer() {
  const { attempt } = useBench();
  const [isBusy, setBusy] = useState(false);

  async function open(plant: string) {
    setBusy(true);
    const { name } = await post<{ name: string }>("api/demo", { plant }).finally(() => setBusy(false));
    location.hash = link(name, "Data");
  }

  return (
    <section id="demo">
      <h2>No files at hand?</h2>
      <p>
        The demo plant is a simulated distillation column: two months of readings, lab results that come two hours late,
        and a few failing instruments.
      </p>
      <div class="row">
        <button class="main" disabled={isBusy} onClick={() => attempt(open("column"))}>
          Open the demo plant
        </button>
        <button disabled={isBusy} onClick={() => attempt(open("dryer"))}>
          Open a spray dryer, for energy advice
        </button>
      </div>
      <p class="aside" role="status">
        {isBusy ? "Simulating the plant" : null}
      </p>
    </section>
  );
}
