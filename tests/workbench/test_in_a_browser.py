"""The whole job by clicking, and the command line's sensor from the settings that this leaves."""

import base64
import hashlib
import re
import tomllib
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from batch_kettle import kettle
from playwright.sync_api import expect
from web_browser import MARKUP, launched, needs_chromium, opened
from workbench_site import QUICK, workbench, write_plant

import lablag
import lablag.plants
from page_checks import page_faults
from pi_stand_in import PiStandIn

REAL = Path(__file__).parents[3] / "shared" / "exports" / "real"
LONG = 300_000  # milliseconds, for a fit

pytestmark = needs_chromium
browser = pytest.fixture(scope="module")(launched)


def go(page, step):
    page.locator("nav").get_by_role("link", name=step).click()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click(timeout=LONG)


def type_into(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def edited(page, words):
    expect(page.locator("#undo")).to_contain_text(words)


def drop(page, *paths):
    files = [(path.name, base64.b64encode(path.read_bytes()).decode()) for path in paths]
    page.locator("#drop").evaluate(
        """(zone, files) => {
          const dataTransfer = new DataTransfer();
          for (const [name, content] of files) dataTransfer.items.add(new File([Uint8Array.fromBase64(content)], name));
          zone.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
        }""",
        files,
    )


def download(page, name, path):
    with page.expect_download(timeout=LONG) as started:
        page.get_by_text(name, exact=True).click(timeout=LONG)
    started.value.save_as(path)
    return path


def brush(page, strip, start, end):
    box = page.locator(".plot-area").nth(strip).bounding_box()
    page.mouse.move(box["x"] + start * box["width"], box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + end * box["width"], box["y"] + 20, steps=3)
    page.mouse.up()


def click_a_result(page):
    """Sweep the strip of results until the pointer is on one, and give that one's time."""
    box, pointed = page.locator(".plot-area").first.bounding_box(), page.locator(".pointed").first
    for x in range(round(box["width"] * 0.06), round(box["width"]), 5):
        page.mouse.move(box["x"] + x, box["y"] + 20)
        page.evaluate("() => new Promise(requestAnimationFrame)")
        if found := re.match(r"(.{19}): ", pointed.inner_text()):
            page.mouse.click(box["x"] + x, box["y"] + 20)
            return found[1]
    raise AssertionError("no result is drawn")


def looks_right(page):
    for width, height in ((1920, 1080), (1280, 800)):
        page.set_viewport_size({"width": width, "height": height})
        assert page_faults(page) == []


def from_files_to_code(browser, run, tmp_path, files, tag, *, quick):
    folder, stamps = tmp_path / "project", [hashlib.sha256(path.read_bytes()).digest() for path in files]
    with workbench(folder) as bench, opened(browser, bench.address) as page:
        expect(page.get_by_role("button", name="Open the demo plant")).to_be_visible()
        drop(page, *files)
        expect(page.locator("#as-read .preview")).to_have_count(2, timeout=LONG)
        page.select_option("#pick-target", index=1)
        edited(page, "Keep a final period unseen")
        type_into(page, "Lab delay", "2h")
        edited(page, "Lab delay: 2h")

        go(page, "Look")
        type_into(page, "Search tags", tag)
        expect(page.locator("#relation figcaption").last).to_contain_text(tag)
        whole = page.locator(".toolbar [role=status]").inner_text()
        page.locator(".stack").press("+")
        expect(page.locator(".toolbar [role=status]")).not_to_have_text(whole)
        page.locator(".stack").press("0")
        looks_right(page)

        go(page, "Clean")
        expect(page.locator(".plot-area")).to_have_count(5)
        rejected = click_a_result(page)
        expect(page.locator("#effect")).to_contain_text("and 1 of")
        brush(page, 4, 0.2, 0.22)
        page.select_option("#leave-out select", tag)
        press(page, "Leave out")
        edited(page, f"Leave out {tag}=")
        brush(page, 1, 0.3, 0.6)
        page.select_option("#leave-out select", "")
        press(page, "Leave out")
        expect(page.locator("#effect")).not_to_contain_text(re.compile("^0% of the steps"))
        page.reload()
        page.locator("#undo").click()
        expect(page.locator("#effect")).to_contain_text(re.compile("^0% of the steps"))
        page.fill("#formula [name=name]", "double")
        type_into(page, "Formula", f"2 * '{tag}'")
        expect(page.get_by_role("figure", name="double")).to_be_visible()
        looks_right(page)

        if quick:
            (folder / "sensor.toml").write_text(QUICK + (folder / "sensor.toml").read_text("utf-8"), "utf-8")
        go(page, "Choose")
        page.get_by_label("Use of double").select_option("exclude")
        edited(page, "double: exclude")
        if not quick:
            expect(page.locator("#ranking .badge").first).to_have_text("selected", timeout=LONG)
        looks_right(page)

        go(page, "Fit")
        press(page, "Fit")
        press(page, "Test run 1 on the final period")
        expect(page.locator("#final table")).to_contain_text("Last lab result", timeout=LONG)
        press(page, "Fit run 1's settings on all the data")
        expect(page.locator("#comparison tr.own")).to_have_count(2, timeout=LONG)
        looks_right(page)

        go(page, "Understand")
        expect(page.locator("#verdict")).to_contain_text("run 2")
        latest = page.locator("#why time").inner_text(timeout=LONG)
        page.locator("#backtest .plot-area").click(position={"x": 300, "y": 50})
        expect(page.locator("#why time")).not_to_have_text(latest)
        expect(page.locator("#what-if")).to_contain_text("The estimate would move by")
        looks_right(page)

        go(page, "Deploy")
        press(page, "Write the code")
        code = download(page, "Download the code", tmp_path / "code.zip")
        clicked = download(page, "Download the sensor", tmp_path / "clicked.lablag")
        service = tomllib.loads(download(page, "Download plant.toml", tmp_path / "plant.toml").read_text("utf-8"))
        looks_right(page)

    assert b"FUNCTION_BLOCK" in zipfile.ZipFile(code).read("sensor.st")
    assert service["sensors"]["sensor"]["file"] == "sensor.lablag"
    assert [hashlib.sha256((folder / path.name).read_bytes()).digest() for path in files] == stamps
    assert pd.Timestamp(rejected) not in lablag.load(clicked).backtest()[1].index

    kept_back = folder / "runs/sensor/001/sensor.lablag"
    for settings, sensor in ((folder / "sensor.toml", kept_back), (folder / "runs/sensor/002/settings.toml", clicked)):
        assert run("fit", "--settings", settings, "-o", "typed.lablag").code == 0
        typed, made = (run("predict", one, files[0], "--lab", files[1]).out for one in ("typed.lablag", sensor))
        assert typed == made and typed.count("uncertain") > 100


def test_from_a_simulated_plants_files_to_code(browser, run, tmp_path):
    write_plant(tmp_path, days=20, reflux_flow=MARKUP)
    from_files_to_code(
        browser, run, tmp_path, [tmp_path / "process.csv", tmp_path / "lab.csv"], "steam_flow", quick=True
    )


@pytest.mark.slow
@pytest.mark.skipif(not REAL.exists(), reason="the shared data is absent")
def test_from_the_refinerys_workbooks_to_code(browser, run, tmp_path):
    files = [REAL / "refinery_process.xlsx", REAL / "refinery_lab.xlsx"]
    from_files_to_code(browser, run, tmp_path, files, "Температура 9-ой тарелки С-1101", quick=False)  # noqa: RUF001


@pytest.mark.slow
def test_an_ambiguous_file_asks_with_buttons_and_a_second_tab_follows(browser, tmp_path):
    (tmp_path / "flows.csv").write_text(
        "time,flow\n" + "".join(f"01/02/2024 {hour:02}:00,{hour}\n" for hour in range(24))
    )
    with workbench(tmp_path) as bench, opened(browser, bench.address) as page:
        second = page.context.new_page()
        second.goto(bench.address)
        page.get_by_label("Use flows.csv as").select_option("files")
        page.locator("#question").get_by_role("button", name=re.compile("day first", re.IGNORECASE)).click()
        expect(second.locator("#as-read")).to_contain_text("2024-02-01 00:00:00")
    assert tomllib.loads((tmp_path / "sensor.toml").read_text()) == {"files": ["flows.csv"], "date_order": "dmy"}


@pytest.mark.slow
def test_the_demo_plant_from_a_missed_tag_to_a_replay(browser, tmp_path):
    with workbench(tmp_path) as bench, opened(browser, bench.address) as page:
        press(page, "Open the demo plant")
        edited(page, "Keep a final period unseen")
        narrow = ("set", "tags", ["feed_flow", "feed_temp"]), ("set", "method", "pls")
        bench.edit(*narrow, name="demo-column").raise_for_status()
        go(page, "Fit")
        for number in range(1, 5):
            press(page, "Fit")
            expect(page.get_by_role("link", name=f"Run {number}")).to_be_visible(timeout=LONG)
        expect(page.locator("#optimism")).to_contain_text("optimistic")
        go(page, "Choose")
        press(page, "Rank the unused tags against its errors")
        expect(page.locator("#unused .badge").first).to_have_text("likely", timeout=LONG)
        go(page, "Understand")
        with page.expect_popup() as report:
            page.get_by_text("Open the full report").click()
        expect(report.value.locator(".plot svg").first).to_be_visible()
        go(page, "Deploy")
        press(page, "Start a replay")
        with page.expect_popup(timeout=LONG) as dashboard:
            page.get_by_text("Open the dashboard").click(timeout=LONG)
        expect(dashboard.value.locator("#tiles")).to_contain_text("C4")
        press(page, "Stop the replay")
        expect(dashboard.value.locator("#alarm")).to_contain_text("No contact")


@pytest.mark.slow
def test_a_flowsheet_gets_its_energy_advice(browser, tmp_path):
    with workbench(tmp_path) as bench, opened(browser, bench.address) as page:
        press(page, "Open a spray dryer, for energy advice")
        expect(page.locator("#as-read")).to_be_visible(timeout=LONG)
        go(page, "Fit")
        press(page, "Fit")
        page.get_by_role("link", name="Run 1").click(timeout=LONG)
        expect(page.locator("#advice table")).to_contain_text("Advised", timeout=LONG)
        expect(page.locator("#why-terms")).to_be_visible(timeout=LONG)
        looks_right(page)


@pytest.mark.slow
def test_sample_points_summer_time_and_the_keyboard(browser, tmp_path):
    times = pd.date_range("2025-10-25 23:00", "2025-10-26 03:00", freq="1min", tz="UTC", name="time")
    odd = """it's "A\""""
    pd.DataFrame({odd: times.minute, "feed": times.hour}, times).to_csv(tmp_path / "process.csv")
    lab = pd.DataFrame({"Location": ["Top", "Bottoms"] * 120, "Q": range(240)}, times[1:])
    lab.to_csv(tmp_path / "lab.csv")
    settings = tmp_path / "sensor.toml"
    settings.write_text('files = "process.csv"\nlab = "lab.csv"\ntimezone = "Europe/Berlin"\nlimits = {Q = "0:"}\n')
    with workbench(tmp_path) as bench, opened(browser, bench.address) as page:
        expect(page.locator("#as-read")).to_be_visible(timeout=LONG)
        page.select_option("#pick-target", "Q")
        page.locator("#question").get_by_label("Sample point").fill("Top")
        page.keyboard.press("Enter")
        expect(page.locator("#target .check")).to_be_visible(timeout=LONG)

        go(page, "Clean")
        expect(page.locator(".plot-area")).to_have_count(3)
        brush(page, 1, 0.45, 0.55)  # 02:48 in summer time to 02:12 in winter time
        press(page, "Leave out")
        edited(page, re.compile(r"02:4\d:\d\d\+02:00\.\..*02:1\d:\d\d\+01:00"))
        page.get_by_label("Remove 2025").press("Enter")
        expect(page.locator("#cleaning")).to_be_focused()
        page.fill("#formula [name=name]", "copy")
        page.get_by_label("Insert a tag").select_option(odd)
        page.keyboard.type(" * 2\n")
        edited(page, "Derive copy")
        expect(page.get_by_label("Formula", exact=True)).to_be_focused()

        go(page, "Data")
        page.get_by_label("Remove Q", exact=True).click()
        edited(page, "Stop estimating Q")
    assert not {"target", "limits"} & tomllib.loads(settings.read_text()).keys()


@pytest.mark.slow
def test_tags_are_searched_and_pulled_from_a_historian(browser, tmp_path, monkeypatch):
    monkeypatch.setenv("PI_SECRET", "never-shown")
    process = lablag.plants.simulate_column(days=2, faults=False).process.drop(columns="feed_tank").tz_localize("UTC")
    with PiStandIn(login=("reader", "never-shown")) as pi, workbench(tmp_path) as bench:
        pi.add_frame(process)
        with opened(browser, bench.address) as page:
            press(page, "Pull from a historian")
            for name, text in {"url": pi.settings["url"], "username": "reader", "secret": "PI_SECRET"}.items():
                page.fill(f"#source-form [name={name}]", text)
            page.select_option("[name=secret-in]", "env")
            page.fill("[name=since]", "2026-01-01")
            page.fill("[name=until]", "2026-01-04")
            type_into(page, "Search its tags", "flow")
            press(page, "Choose all 3")
            looks_right(page)
            press(page, "Pull")
            expect(page.locator("#as-read")).to_contain_text(f"3 tags and {len(process)} rows", timeout=LONG)
            assert "never-shown" not in page.content()
    assert not any(b"never-shown" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert tomllib.loads((tmp_path / "sensor.toml").read_text())["source"]["password"] == {"env": "PI_SECRET"}


@pytest.mark.slow
def test_batches_from_data_to_deploy(browser, tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    for table, name in zip(kettle(24), ("process", "lab"), strict=True):
        table.to_csv(folder / f"{name}.csv")
    (folder / "sensor.toml").write_text(
        'files = ["process.csv"]\nlab = ["lab.csv"]\ntarget = "yield"\nlab_delay = "10min"\nmethod = "pls"\nfolds = 1\n'
    )
    with workbench(folder) as bench, opened(browser, bench.address) as page:
        go(page, "Data")
        page.select_option("#pick-batch", "lot", timeout=LONG)
        expect(page.locator("#pick-phase")).to_be_visible(timeout=LONG)
        looks_right(page)
        go(page, "Look")
        expect(page.get_by_text("Start of a batch").first).to_be_visible(timeout=LONG)
        looks_right(page)
        go(page, "Choose")
        expect(page.locator("#batch-tags tr")).to_have_count(2)
        go(page, "Fit")
        press(page, "Fit")
        go(page, "Understand")
        expect(page.locator("#verdict")).to_contain_text("Batch PLS", timeout=LONG)
        expect(page.locator("#what-if")).to_contain_text("would move by", timeout=LONG)
        expect(page.locator("#what-if option")).to_have_text(["feed", "jacket"])
        step = page.locator("#what-if").get_by_label("Step", exact=True)
        assert float(step.input_value()) == pytest.approx(kettle(24)[0].feed.std(), abs=0.1)
        looks_right(page)
        go(page, "Deploy")
        expect(page.locator("#code")).to_contain_text("does not follow batches")
