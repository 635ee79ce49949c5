// Keep the project and its open settings file up to date, and show the step that the address names.

import { useEffect, useState } from "preact/hooks";
import { get, post, Refusal } from "../shared/api.ts";
import { usePolled } from "../shared/polling.ts";
import { type Bench, BenchContext, settingsPath, useBench } from "./bench.ts";
import { ChoosePage } from "./choose/ChoosePage.tsx";
import { CleanPage } from "./clean/CleanPage.tsx";
import { DataPage } from "./data/DataPage.tsx";
import { DeployPage } from "./deploy/DeployPage.tsx";
import { FitPage } from "./fit/FitPage.tsx";
import { KeepBackAtFirst } from "./fit/KeepBack.tsx";
import { Header } from "./Header.tsx";
import { useKeptFocus } from "./keyboard.ts";
import { isUnderWay, useFetched } from "./loading.ts";
import { LookPage } from "./look/LookPage.tsx";
import { Empty, Fault } from "./parts.tsx";
import { type Place, usePlace } from "./places.ts";
import type { Data, Project, Schema, Settings } from "./replies.ts";
import { UnderstandPage } from "./understand/UnderstandPage.tsx";
import { forTheScreen } from "./words.ts";

const FIRST_NAME = "sensor";
const NO_CONTACT = "The workbench is not answering. Start it again, and this page carries on. Nothing has been lost.";

function Page({ place: { step, run } }: { place: Place }) {
  const { data, settings, schema } = useBench();
  if (step === "Data") return <DataPage />;
  if (step === "Understand" || step === "Deploy") {
    const finished = settings.runs.filter((one) => one.job.state === "done");
    const chosen = finished.find((one) => one.number === run) ?? finished.at(-1);
    if (!chosen)
      return (
        <Empty title="There is no sensor yet" to="Fit">
          {settings.runs.some((one) => isUnderWay(one.job)) ? "The first fit is under way." : "Fit one first."}
        </Empty>
      );
    const Shown = step === "Deploy" ? DeployPage : UnderstandPage;
    return <Shown key={chosen.number} run={chosen} />;
  }
  if (!data)
    return isUnderWay(settings.reading) || settings.data ? (
      <Empty title="Reading the files">This page appears as soon as they have been read.</Empty>
    ) : (
      <Empty title={settings.reading.error ? "The files cannot be used yet" : "There is no data yet"} to="Data">
        {forTheScreen(settings.reading.error ?? "Add a historian's export, and answer any question about it.", schema)}
      </Empty>
    );
  const Shown = { Look: LookPage, Clean: CleanPage, Choose: ChoosePage, Fit: FitPage }[step];
  return <Shown />;
}

function OpenSettings(props: { name: string; project: Project; schema: Schema; place: Place; isLost: boolean }) {
  const { name, project, schema, place, isLost } = props;
  const path = (route: string) => `${settingsPath(name)}/${route}`;
  const [isBusy, setBusy] = useState(false);
  const [notice, setNotice] = useState("");
  const { value: settings, fault } = usePolled(() => get<Settings>(settingsPath(name)), [], isBusy ? 300 : 1500);
  const read = useFetched(settings?.data ? () => get<Data>(path("data")) : null, [settings?.data]);
  useEffect(
    () =>
      setBusy(
        [settings?.reading, ...Object.values(settings?.pulls ?? {})].some(isUnderWay) ||
          !!settings?.runs.some((run) => isUnderWay(run.job)),
      ),
    [settings],
  );
  useEffect(() => setNotice(""), [place.step]);
  if (!settings) return fault instanceof Refusal ? <Unopened why={fault.message} /> : null;

  const bench: Bench = {
    name,
    project,
    schema,
    settings,
    data: settings.data ? read.value : undefined,
    path,
    edit: (label, ...changes) => post(path("edits"), { label: label.slice(0, 300), changes }),
    attempt: (work) =>
      work.then(
        () => setNotice(""),
        (refusal: Error) => setNotice(refusal.message),
      ),
  };
  return (
    <BenchContext value={bench}>
      <Header
        place={place}
        alarm={isLost ? NO_CONTACT : (fault ?? (settings.data ? read.fault : undefined))?.message}
      />
      <main id={place.step.toLowerCase()}>
        {settings.fault && !(place.step === "Data" && bench.data?.problem) && (
          <section class="verdict" id="settings-fault">
            <Fault text={`${name}.toml cannot be fitted as it stands. ${settings.fault}`} />
          </section>
        )}
        <Page place={place} />
        <KeepBackAtFirst />
      </main>
      {notice && (
        <div id="notice">
          <Fault text={notice} />
          <button onClick={() => setNotice("")}>Close</button>
        </div>
      )}
    </BenchContext>
  );
}

function Unopened({ why }: { why: string }) {
  return (
    <main>
      <section class="empty">
        <p role="alert">{why}</p>
        <a href="./">Start again</a>
      </section>
    </main>
  );
}

export function App() {
  const place = usePlace();
  useKeptFocus();
  const { value: project, fault } = usePolled(() => get<Project>("api/project"), [], 2000);
  const { value: schema } = useFetched(() => get<Schema>("api/schema"), []);
  const [firstName, setFirstName] = useState<string>();
  // A settings file that appears later must not take the page from the one that is open.
  useEffect(() => project && setFirstName((before) => before ?? project.settings[0] ?? FIRST_NAME), [project]);
  const name = place.name ?? firstName;
  useEffect(() => void (document.title = [place.step, name, "lablag"].filter(Boolean).join(" · ")), [place.step, name]);
  if (!project || !schema || !name) return fault ? <Unopened why={NO_CONTACT} /> : null;
  return <OpenSettings key={name} name={name} project={project} schema={schema} place={place} isLost={!!fault} />;
}
