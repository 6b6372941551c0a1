"""The time from a key press to the next row on the review page. Run: python benchmarks/review_page.py

It needs Playwright and `chromium` on the path. The time includes saving the answer, and ends at the next frame.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import Page, sync_playwright

DEMUR = [sys.executable, "-m", "demur"]
CLASSES = 4
COLUMNS = 20
WRONG_SHARE = 0.2
PATIENCE_MS = 120_000
TIMED_PRESS = """key => new Promise(resolve => {
    const refitting = document.getElementById("as-of").textContent.includes("Updating");
    const start = performance.now();
    const done = () => resolve({milliseconds: performance.now() - start, refitting});
    new MutationObserver((_, observer) => {
        observer.disconnect();
        requestAnimationFrame(done);
    }).observe(document.getElementById("row-name"), {childList: true});
    new MutationObserver(() => document.querySelector("#end:not([hidden]) #go-on")?.click())
        .observe(document.getElementById("end"), {attributeFilter: ["hidden"]});  // at a pause, go on
    dispatchEvent(new KeyboardEvent("keydown", {key}));
})"""


def write_table(path: Path, rows: int) -> np.ndarray:
    """Returns the true labels."""
    rng = np.random.default_rng(0)
    true = rng.integers(CLASSES, size=rows)
    centres = rng.normal(size=(CLASSES, COLUMNS))
    table = pd.DataFrame(centres[true] + rng.normal(size=(rows, COLUMNS))).round(3).add_prefix("x")
    other = (true + rng.integers(1, CLASSES, size=rows)) % CLASSES
    table["label"] = np.where(rng.random(rows) < WRONG_SHARE, other, true)
    table.to_csv(path, index=False)
    return true


def timed_answer(page: Page, true: np.ndarray) -> dict:
    """It answers as soon as the page allows, which is quicker than any person."""
    page.wait_for_selector("#ask[aria-busy=false]", timeout=PATIENCE_MS)
    position = int(page.get_attribute("#row", "data-position"))
    return page.evaluate(TIMED_PRESS, str(true[position]))


def measure(folder: Path, true: np.ndarray, answers: int) -> pd.DataFrame:
    command = [*DEMUR, "review", str(folder), "--budget", str(2 * answers), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            address = next(line.strip() for line in server.stdout if "http://" in line)
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(address)
            return pd.DataFrame([timed_answer(page, true) for _ in range(answers)])
        finally:
            server.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--answers", type=int, default=300)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "table.csv")
        folder = Path(scratch, "audit")
        true = write_table(table, arguments.rows)
        subprocess.run([*DEMUR, "audit", table, "--label", "label", "--out", folder], check=True, capture_output=True)
        times = measure(folder, true, arguments.answers)
    print(times.groupby("refitting")["milliseconds"].describe(percentiles=[0.5, 0.95]).round().to_string())


if __name__ == "__main__":
    main()
