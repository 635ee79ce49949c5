// What the keyboard needs beyond what the browser gives it.

import { useEffect } from "preact/hooks";

/** For a list that acts on a choice. While it is closed, an arrow or a letter would choose before anything is seen. */
export function openOnKey(event: KeyboardEvent) {
  const select = event.currentTarget as HTMLSelectElement;
  const wouldChoose =
    /^(Arrow.*|Page.*|Home|End|\S)$/.test(event.key) && !(event.ctrlKey || event.metaKey || event.altKey);
  if (!wouldChoose || select.matches(":open")) return;
  event.preventDefault();
  select.showPicker();
}

/** When the control that has the focus goes, the focus moves to what held it. The next Tab carries on from there. */
export function useKeptFocus() {
  useEffect(() => {
    let around: HTMLElement[] = [];
    const note = (event: Event) => (around = event.composedPath().filter((one) => one instanceof HTMLElement));
    const forget = () => (around = []);
    const watcher = new MutationObserver(() => {
      const [last] = around;
      if (!last || last.isConnected || document.activeElement !== document.body) return;
      const holder = around.find((one) => one.checkVisibility());
      if (!holder) return;
      if (holder.tabIndex < 0) holder.tabIndex = -1;
      holder.focus({ preventScroll: true });
    });
    watcher.observe(document.body, { childList: true, subtree: true });
    const stop = new AbortController();
    addEventListener("focusin", note, stop);
    addEventListener("pointerdown", forget, stop);
    return () => {
      watcher.disconnect();
      stop.abort();
    };
  }, []);
}
