"""The pages as headless Chromium lays them out."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from report.cases import SHAPES, case, cells_for, page_of

import demur

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
pytestmark = [
    pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on PATH"),
    pytest.mark.slow,
]
PHONE, DESKTOP = 375, 1200
# A frame gives an exact width, which a headless window does not. The measuring script stays outside the page.
HARNESS = """<!DOCTYPE html><meta charset="utf-8">%s<pre id="out"></pre><script>
onload = () => out.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
  const page = frame.contentDocument, box = one => one.getBoundingClientRect();
  page.querySelectorAll("details").forEach(one => one.open = true);
  const labels = [...page.querySelectorAll(".plot text")];
  return {
    title: page.title,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    firstScreen: box(page.querySelector(".next")).bottom,
    labelsOutside: labels.filter(one => box(one).left < 0 || box(one).right > frame.clientWidth).length,
    leastLabel: Math.min(...labels.map(one => Math.min(box(one).height, 99))),
    styled: frame.contentWindow.getComputedStyle(page.querySelector(".answers")).display,
    fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
  };
}));
</script>"""


def chromium(folder, page, *flags):
    (folder / "page.html").write_text(page, encoding="utf-8")
    quiet = "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [CHROMIUM, "--headless", "--disable-gpu", f"--user-data-dir={folder / 'profile'}", *quiet.split()]
    command += [*as_root, *flags, (folder / "page.html").as_uri()]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout


@pytest.fixture(scope="module")
def layouts(tmp_path_factory):
    found, given, true = case("hostile")
    judged = demur.evaluate(given, true, scores=found.scores, noise=found)
    pages = {shape: page_of(shape) for shape in (*SHAPES, "checked")}
    pages["evaluation"] = demur.report.evaluation_page(judged, noise=found, cells=cells_for("hostile"))
    views = [(name, width) for name in pages for width in (PHONE, DESKTOP)]
    frames = "".join(f'<iframe width="{width}" srcdoc="{html.escape(pages[name])}"></iframe>' for name, width in views)
    dom = chromium(tmp_path_factory.mktemp("browser"), HARNESS % frames, "--hide-scrollbars", "--dump-dom")
    return dict(zip(views, json.loads(html.unescape(re.search(r'<pre id="out">(.*?)</pre>', dom)[1])), strict=True))


def test_nothing_is_wider_than_the_screen(layouts):
    assert {view: one for view, one in layouts.items() if one["overflow"] or one["labelsOutside"]} == {}


def test_the_answer_and_the_next_step_fit_on_the_first_screen(layouts):
    assert {view: one["firstScreen"] for view, one in layouts.items() if one["firstScreen"] > 667} == {}


def test_plot_labels_can_be_read(layouts):
    assert min(one["leastLabel"] for one in layouts.values()) >= 8


def test_the_policy_lets_the_style_through_and_nothing_runs_or_loads(layouts):
    assert {(one["styled"], one["fetched"], one["title"] == "run") for one in layouts.values()} == {("grid", 0, False)}


def test_a_page_prints_on_a_few_sheets(tmp_path):
    chromium(tmp_path, page_of("two"), f"--print-to-pdf={tmp_path / 'page.pdf'}")
    assert 2 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "page.pdf").read_bytes())) <= 6
