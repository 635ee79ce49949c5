// The bar on every page: the settings file, the steps, and undo.

import { useEffect, useState } from "preact/hooks";
import { post } from "../shared/api.ts";
import { AnswerLine, Dialog, Field, useSubmit } from "../shared/forms.tsx";
import { useBench } from "./bench.ts";
import { isUnderWay } from "./loading.ts";
import { link, type Place, STEPS } from "./places.ts";

function SettingsDialog({ onClose }: { onClose: () => void }) {
  const { name, project, settings, path } = useBench();
  const copy = useSubmit(async (typed) => {
    const to = typed("name").trim();
    await post(path("copy"), { to });
    location.hash = link(to, "Data");
  });
  return (
    <Dialog id="settings-file" title={`${name}.toml`} onClose={onClose}>
      <p class="aside">All that you do here is saved in this file at once. You may also edit it by hand.</p>
      <pre tabIndex={0}>{settings.text.trim() || "It is still empty."}</pre>
      {project.settings.some((other) => other !== name) && <h3>Other sensors in this project</h3>}
      <ul>
        {project.settings
          .filter((other) => other !== name)
          .map((other) => (
            <li>
              <a href={link(other, "Data")}>{other}.toml</a>
            </li>
          ))}
      </ul>
      <form class="row" onSubmit={copy.onSubmit}>
        <Field label="Start another sensor as a copy, named" name="name" required wide />
        <button>Copy</button>
        <button type="button" class="main" onClick={onClose}>
          Close
        </button>
      </form>
      <AnswerLine answer={copy.answer} />
    </Dialog>
  );
}

export function Header({ place, alarm }: { place: Place; alarm?: string }) {
  const { name, settings, path, attempt } = useBench();
  const [isOpen, setOpen] = useState(false);
  const move = (steps: number) => attempt(post(path("history"), { steps }));
  useEffect(() => {
    function onKeyDown(event: KeyboardEvent) {
      const isTyping = (event.target as Element).matches("input:not([type=checkbox], [type=radio], [type=range])");
      if (isTyping || !(event.ctrlKey || event.metaKey) || !["KeyZ", "KeyY"].includes(event.code)) return;
      event.preventDefault();
      move(event.shiftKey || event.key.toLowerCase() === "y" ? 1 : -1);
    }
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  }, []);
  const isFitting = settings.runs.some((run) => isUnderWay(run.job));
  return (
    <>
      <header>
        <div class="top">
          <h1>lablag</h1>
          <button id="open-settings" title="Show this settings file, or open another" onClick={() => setOpen(true)}>
            {name}.toml
          </button>
          <nav aria-label="Steps">
            {STEPS.map((step, at) => (
              <a href={link(name, step, place.run)} aria-current={step === place.step ? "page" : undefined}>
                <span aria-hidden="true">{at + 1}</span> {step}
                {step === "Fit" && isFitting && <progress aria-label="under way" />}
              </a>
            ))}
          </nav>
          <button id="undo" aria-disabled={!settings.undo} title={settings.undo ?? undefined} onClick={() => move(-1)}>
            Undo{settings.undo && <span>: {settings.undo}</span>}
          </button>
          <button id="redo" aria-disabled={!settings.redo} title={settings.redo ?? undefined} onClick={() => move(1)}>
            Redo
          </button>
        </div>
        <p id="alarm" role="alert">
          {alarm}
        </p>
      </header>
      {isOpen && <SettingsDialog onClose={() => setOpen(false)} />}
    </>
  );
}
