"""The workbench on a year of minutes for 500 tags: how soon a pan or zoom is drawn, idle and during a fit, and memory.

It measures in Chromium.
"""

import shutil
import statistics
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
from playwright.sync_api import Page, expect, sync_playwright

from benchmarks.arguments import command_line
from benchmarks.speed.versions import PRESENT

SETTINGS = 'files = "process.csv"\nlab = "lab.csv"\ntarget = "quality"\nlab_delay = "2h"\n'
TRENDS, PATIENCE_MS = 8, 1_200_000
# From a year to ten seconds, with pans on the way, and back.
KEYS = [key for _ in range(12) for key in ("+", "ArrowLeft", "ArrowRight")] + ["-"] * 12
# From the key to the frame after the new readings have been drawn.
REDRAW = """(key) => new Promise((done) => {
  const trends = document.getElementById("trends"), began = performance.now();
  new MutationObserver((_, observer) => {
    if (trends.ariaBusy === "true") return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - began)));
  }).observe(trends, { attributeFilter: ["aria-busy"] });
  trends.querySelector(".stack").dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
})"""


def watch_memory(server: psutil.Process, peaks: dict[str, float]) -> None:
    """Record the most that the server holds, alone and with its workers."""
    while server.is_running():
        with suppress(psutil.Error):
            own = server.memory_info().rss / 1e9
            workers = sum(one.memory_info().rss for one in server.children()) / 1e9
            peaks.update(server=max(peaks["server"], own), all=max(peaks["all"], own + workers))
        time.sleep(0.1)


def redraws(page: Page) -> str:
    page.locator(".stack").press("0")
    expect(page.locator("#trends")).to_have_attribute("aria-busy", "false")
    times = [page.evaluate(REDRAW, key) for key in KEYS]
    return f"median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms of {len(times)}"


def measure(page: Page, peaks: dict[str, float]) -> None:
    began = time.perf_counter()

    def say(what: str) -> None:
        memory = f"peak so far {peaks['server']:.2f} GB, with workers {peaks['all']:.2f} GB"
        print(f"{time.perf_counter() - began:4.0f} s  {what}; {memory}", flush=True)

    def go(step: str) -> None:
        page.locator("nav").get_by_role("link", name=step).click()

    expect(page.locator("#as-read")).to_be_visible()
    say("read")
    go("Look")
    for tag in range(100, 100 + TRENDS - 3):
        page.get_by_label("Search tags").fill(f"T{tag}")
        page.keyboard.press("Enter")
    expect(page.locator("#tags progress")).to_have_count(0)
    say("faults and leaks marked")
    say(f"idle: {redraws(page)}")
    go("Fit")
    page.get_by_role("button", name="Fit", exact=True).click()
    go("Look")
    for _ in range(3):
        page.wait_for_timeout(8000)
        assert page.locator("nav progress").count(), "the fit ended too soon"
        say(f"during a fit: {redraws(page)}")
    go("Understand")
    expect(page.locator("#why time")).to_be_visible()
    say("fitted")
    latest = page.locator("#why time").inner_text()
    page.locator("#backtest .plot-area").click(position={"x": 200, "y": 50})
    expect(page.locator("#why time")).not_to_have_text(latest)
    say("an early moment explained")
    go("Choose")
    expect(page.locator("#ranking .badge").first).to_be_visible()
    say("ranked")


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path, help="the plant-year is written there, unless it is there already")
    folder = parser.parse_args().folder
    if not (folder / "process.csv").exists():
        PRESENT.call("wide_plant.write", folder, 365)
    for made in (".lablag", "runs"):
        shutil.rmtree(folder / made, ignore_errors=True)
    (folder / "sensor.toml").write_text(SETTINGS)
    expect.set_options(timeout=PATIENCE_MS)
    command = [sys.executable, "-m", "lablag", "workbench", folder, "--no-browser", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process, sync_playwright() as playwright:
        try:
            peaks = {"server": 0.0, "all": 0.0}
            threading.Thread(target=watch_memory, args=(psutil.Process(process.pid), peaks), daemon=True).start()
            flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
            page = browser.new_page(viewport={"width": 1920, "height": 1080})
            page.goto(process.stdout.readline().split()[1])
            measure(page, peaks)
        finally:
            process.terminate()
