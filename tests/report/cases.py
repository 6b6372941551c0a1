"""Estimates of every shape that a page has to cope with, from simulated scores."""

import warnings
from functools import cache
from html.parser import HTMLParser

import numpy as np
import pandas as pd
from scipy.special import softmax

import demur

HOSTILE = [
    "<script>document.title='run'</script>",
    "$x^2$ and $\\bad{",
    "_hidden",
    "a very long name " * 40,
    "مرحبا بالعالم",
    "中文类别",
    "nul\x00\u202eturned",
]
SHAPES = {
    "two": {"names": ["fraud", "ok"], "rates": [0.3, 0.1]},
    "many": {"names": [f"species {k:03}" for k in range(100)], "rows": 8000, "gap": 5},
    "no signal": {"names": ["a", "b"], "gap": 0},
    "overlap": {"names": ["a", "b"], "gap": 0.6, "rates": [0, 0]},
    "clean": {"names": ["a", "b"], "gap": 4, "rates": [0, 0]},
    "positives": {"names": ["sick", "unlabelled"], "rates": [0.6, 0], "trusted_labels": ["sick"]},
    "hostile": {"names": HOSTILE, "gap": 4},
}


def simulate(names, *, rows=3000, gap=3.0, rates=None, **options):
    """The estimate, and the given and true labels."""
    rng, size, names = np.random.default_rng(0), len(names), np.array(sorted(names), object)
    prior = np.linspace(1, 2, size) / np.linspace(1, 2, size).sum()
    noise = demur.NoiseModel.from_flip_rates(np.linspace(0.05, 0.3, size) if rates is None else rates)
    true = rng.choice(size, rows, p=prior)
    given = (rng.random((rows, 1)) > noise.flip_matrix[true].cumsum(axis=1)[:, :-1]).sum(axis=1)
    signal = rng.normal(size=(rows, size)) + gap * np.eye(size)[true]
    scores = softmax(max(gap, 0.3) * signal + np.log(prior), axis=1) @ noise.flip_matrix
    with warnings.catch_warnings(action="ignore", category=demur.DemurWarning):
        found = demur.estimate_noise_from_scores(scores, names[given], random_state=0, **options)
    return found, names[given], names[true]


@cache
def case(shape):
    if shape != "checked":
        return simulate(**SHAPES[shape])
    found, given, true = case("two")
    plan = found.plan_check(200, random_state=0)
    return plan.resolve(true[plan.rows]), given, true


def cells_for(shape):
    rows = len(case(shape)[1])
    notes = [f"note {at} <img src=x onerror=alert(1)> {'unbroken' * 90}" for at in range(rows)]
    return pd.DataFrame({"id": np.arange(rows), "<b>note</b>": notes})


@cache
def page_of(shape):
    with warnings.catch_warnings(action="error"):
        return demur.report.audit_page(case(shape)[0], cells=cells_for(shape), title="<i>tickets</i>.csv")


@cache
def parsed_page_of(shape):
    return Parsed(page_of(shape))


class Parsed(HTMLParser):
    """A page's tags, and its text by section: the first screen is "header"."""

    def __init__(self, page):
        super().__init__()
        self.tags, self.raw, self.section = [], {}, "head"
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        if tag in ("header", "section", "footer"):
            self.section = dict(attrs).get("id", tag)

    def handle_data(self, data):
        self.raw[self.section] = self.raw.get(self.section, "") + data

    def __getitem__(self, section):
        return " ".join(self.raw[section].split())
