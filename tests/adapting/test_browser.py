"""The report in Chromium: label rows, download the file, and run again with it."""

import io
import os
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import transferable
from transferable.adapting.html import annotation_form

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
CLASSES = ["=1+1", '</script><img src=x onerror="window.ran=1">', "naïve, 'b'"]
DISEASES = ["asthma", "bronchitis", "bronchiolitis with a very long name"]
A, B, _ = DISEASES
# One card each: the label chosen before the download, the one chosen after it, the label in the
# next run's file, and the label that the next report must show.
MERGE_CASES = [
    (A, B, A, B),  # Corrected in the page.
    (A, "", A, ""),  # Cleared in the page.
    ("", A, "", A),  # Added in the page.
    (A, None, A, A),
    (A, None, B, B),  # Edited in the file.
    (A, None, "", ""),  # Cleared in the file.
]
ADAPT = "adapt source.csv target.csv --method svm --out out"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """Yield a page that fails the test on any error, or any request other than for the report."""
    context, errors = browser.new_context(offline=True), []
    context.on("request", lambda r: r.url.endswith("/report.html") or errors.append(r.url))
    context.on("console", lambda message: errors.append(message.text))
    context.on("weberror", lambda event: errors.append(event.error))
    yield context.new_page()
    context.close()
    assert not errors


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Return the reports of a target with no ids, without and with `--known`, and to_label.csv."""
    directory, rng = tmp_path_factory.mktemp("reports"), np.random.default_rng(0)
    for name in "leeds", "hull":
        y = np.arange(120) % 3
        frame = pd.DataFrame({"x": 3 * y + rng.normal(size=120), "income": 72393421 + y})
        frame = frame.assign(smoker=rng.random(120) < 0.5, disease=np.array(DISEASES)[y])
        frame.to_csv(directory / f"{name}.csv", index=False)

    def run_adapt(known):
        paths = directory / "leeds.csv", directory / "hull.csv"
        with patch.object(annotation_form, "MAX_DISPLAYED_ROWS", len(MERGE_CASES)):
            return transferable.adapt(*paths, label="disease", method="svm", known=known)

    first_run = run_adapt(None)
    to_label = pd.read_csv(io.StringIO(first_run.to_label), dtype=str, keep_default_na=False)
    known = to_label.copy()
    known.loc[: len(MERGE_CASES) - 1, "label"] = [case[2] for case in MERGE_CASES]
    return SimpleNamespace(first=first_run.report, next=run_adapt(known).report, to_label=to_label)


def open_report(page, html):
    """Write `html` as a new run would, with a later modification time, and load it in `page`."""
    path = Path("report.html").absolute()
    modified = path.stat().st_mtime + 60 if path.exists() else 1e9
    path.write_text(html, "utf-8")
    os.utime(path, (modified, modified))
    page.goto(path.as_uri())


def get_field(page, index=0):
    return page.locator(".card select").nth(index)


def download_labels(page):
    with page.expect_download() as event:
        page.get_by_role("button", name="Download").click()
    event.value.save_as("known.csv")
    return pd.read_csv("known.csv", dtype=str, keep_default_na=False)


def test_downloaded_labels_survive_a_reload_and_train_the_next_run(run_cli, write_tables, page):
    target = write_tables(CLASSES, row_count=12)
    target["id"] = '=<b>";' + target.id
    target.drop(columns="label").to_csv("target.csv", index=False)
    true_labels = dict(zip(target.id, target.label, strict=True))
    run_cli(ADAPT)
    page.goto(Path("out/report.html").absolute().as_uri())
    for item in page.locator(".card").all()[1:]:
        item.locator("select").select_option(label=true_labels[item.locator("small").inner_text()])
    assert page.locator("img, b").count() == 0
    assert page.evaluate("window.ran") is None

    # A later run writes the report again, before the labels were downloaded.
    run_cli(f"{ADAPT} --seed 1")
    page.reload()
    assert page.get_by_role("status").inner_text() == "Labelled: 5 of 6 to teach, 6 of 6 to check"
    known = download_labels(page)
    assert not known.stack().str.startswith("=").any()
    status, output = run_cli(f"{ADAPT} --known known.csv")
    assert status == 0
    assert "with 5 labels" in output
    assert "taught svm 100.0%" in output
    assert "on 6 labelled target rows" in output

    page.evaluate("localStorage.clear()")
    page.reload()
    assert download_labels(page).equals(known)


def test_form_shows_images_and_download_includes_hidden_rows(
    run_cli, image_directories, page, monkeypatch
):
    monkeypatch.setattr(annotation_form, "MAX_DISPLAYED_ROWS", 2)
    monkeypatch.setattr(annotation_form, "MAX_SELECT_OPTIONS", 1)
    labels = pd.DataFrame({"id": [f"red_{number}.png" for number in range(5)], "label": "red"})
    labels.to_csv("labels.csv", index=False)
    run_cli("adapt source target --method svm --backbone pixels --known labels.csv --out out")
    page.goto(Path("out/report.html").absolute().as_uri())
    assert page.locator(".card img").evaluate_all("all => all.map(i => i.naturalWidth)") == [8] * 4
    page.locator(".card input").last.fill("blue")
    assert download_labels(page).label.value_counts().to_dict() == {"": 6, "red": 5, "blue": 1}
    assert "red_" not in page.locator("#labelling").inner_text()


def test_next_report_merges_browser_and_run_labels(reports, page):
    before, after, run_labels, expected = map(list, zip(*MERGE_CASES, strict=True))
    open_report(page, reports.first)
    for index, label in enumerate(before):
        get_field(page, index).select_option(label)
    download_labels(page)
    for index, label in enumerate(after):
        if label is not None:
            get_field(page, index).select_option(label)
    open_report(page, reports.next)
    cards = page.locator(".card[data-purpose=teach]")
    assert cards.locator("select").evaluate_all("all => all.map(s => s.value)") == expected
    is_marked = ["Not yet used" in text for text in cards.all_inner_texts()]
    assert is_marked == [a != b for a, b in zip(expected, run_labels, strict=True)]
    known = download_labels(page)
    assert known.label[: len(expected)].tolist() == expected
    actual_hashes, expected_hashes = (f.set_index("id").row_hash for f in (known, reports.to_label))
    assert actual_hashes.sort_index().equals(expected_hashes.sort_index())


def test_downloaded_correction_is_kept_until_a_later_run_reverts_it(reports, page):
    open_report(page, reports.first)
    for label in A, B:
        get_field(page).select_option(label)
        download_labels(page)
    for html in reports.first, reports.next:  # A run without --known, and one with the first file.
        open_report(page, html)
        assert get_field(page).input_value() == B
    download_labels(page)
    page.reload()
    assert get_field(page).input_value() == B
    open_report(page, reports.next)  # The user changed B back to A in the third file.
    assert get_field(page).input_value() == A


def test_two_tabs_show_and_download_all_labels(reports, page):
    open_report(page, reports.first)
    other_page = page.context.new_page()
    other_page.goto(page.url)
    get_field(page, 0).select_option("asthma")
    get_field(other_page, 1).select_option("bronchitis")
    for tab in page, other_page:
        tab.get_by_text("Labelled: 2 of 6 to teach").wait_for()
        assert download_labels(tab).label[:3].tolist() == ["asthma", "bronchitis", ""]


def test_keyboard_corrects_clears_and_downloads(reports, page):
    open_report(page, reports.first)
    get_field(page).focus()
    keys = ["b", "a", "Enter", "a", "Delete", "Enter", *"bronchit", "Enter", "a", "Shift+Enter"]
    for key in keys:
        page.keyboard.press(key)
    assert get_field(page, 2).evaluate("field => field === document.activeElement")
    for keys in ["Control+s"], ["Escape", "Enter"]:
        with page.expect_download() as event:
            for key in keys:
                page.keyboard.press(key)
        labels = pd.read_csv(event.value.path(), keep_default_na=False).label
        assert labels[:5].tolist() == ["asthma", "", "bronchitis", "asthma", ""]


@pytest.mark.parametrize("width", [390, 1280])
def test_focused_card_is_never_covered(reports, page, width):
    page.set_viewport_size({"width": width, "height": 500})
    open_report(page, reports.first)
    get_field(page).focus()
    for key in ["a", *["Tab"] * 4, *["Shift+Tab"] * 4]:
        page.keyboard.press(key)
        card = page.locator(".card:focus-within").bounding_box()
        assert 0 <= card["y"] <= page.locator(".toolbar").bounding_box()["y"] - card["height"]


def test_narrow_page_fits_the_matrix_and_flags_each_wider_table(reports, page):
    page.set_viewport_size({"width": 390, "height": 800})
    open_report(page, reports.first)
    overflows = "element => element.scrollWidth > element.clientWidth"
    assert not page.locator("html").evaluate(overflows)
    assert not page.locator(".scroll:has(.matrix)").evaluate(overflows)
    page.set_viewport_size({"width": 250, "height": 800})
    page.reload()
    wide_table_count = sum(table.evaluate(overflows) for table in page.locator(".scroll").all())
    assert page.locator(".scroll-hint:visible").count() == wide_table_count > 0


def test_least_certain_rows_exclude_check_rows(reports, page):
    open_report(page, reports.first)
    check_ids = reports.to_label.query("purpose == 'check'").id
    listed_ids = page.locator("#uncertain ~ .scroll tbody td:first-child").all_inner_texts()
    assert (len(check_ids), len(listed_ids)) == (50, 24)
    assert not set(check_ids) & set(listed_ids)


def test_page_names_its_inputs_and_terms_and_shows_values_as_typed(reports, page):
    open_report(page, reports.first)
    introduction, card = page.locator("#inputs").inner_text(), page.locator(".card").first
    assert all(name in introduction for name in ("disease", "leeds.csv", "hull.csv"))
    assert "disease" in card.locator("label").inner_text()
    _, income, smoker = card.locator("dd").all_inner_texts()
    assert income in ("72393421", "72393422", "72393423")
    assert smoker in ("True", "False")
    assert {"source_only", "Balanced accuracy"} <= set(page.locator("#terms dt").all_inner_texts())
