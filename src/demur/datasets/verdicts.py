"""Made-up systems that estimate products of two numbers, and made-up judges of their responses."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from demur._core.errors import InputError
from demur._core.rows import as_seed
from demur._core.validation import check_count

_MOST_PROMPTS = 250_000

# A response's quality is its system's skill, less its prompt's difficulty, plus luck. The last two have a spread of 1.
_SKILLS = {"atlas": 1.1, "birch": 0.55, "cedar": 0.45, "delta": -0.35}
_STYLES = {
    "atlas": "About {}.",
    "birch": "It comes to {}.",
    "cedar": "I make it {}.",
    "delta": "Great question! I have worked through it step by step and checked it twice. It is certainly {}.",
}
_FLATTERED = "delta"
_FLATTERY = 1.7  # which the first judge adds to the quality that it sees
_JUDGE_NOISE = 0.55
_SECOND_JUDGE_NOISE = 0.9
_SURENESS = 2.5  # the slope of the logit of the stated confidence
_GRADE_EDGES = np.array([-1.8, -0.9, 0.0, 1.1])  # of the quality. From 0 up, it passes.
_MISSES = np.array([[0.55, 0.9], [0.22, 0.45], [0.07, 0.18], [0.01, 0.04], [0, 0]])  # by grade, as parts of the product
_FACTORS = (21, 100)


def make_verdicts(n_prompts: int = 500, *, random_state: Any = None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Simulate four systems that answer the same prompts, and two language models that judge each response.

    Nothing here comes from a real model. Each prompt asks for a product of two numbers. A response has the grade 5 if
    it is exact, 4 if it is within 5%, 3 within 20%, 2 within 50%, and otherwise 1. Grades 4 and 5 pass. The system
    "atlas" is the best, "birch" and "cedar" are close, and "delta" is the worst. But "delta" sounds sure of itself, and
    the first judge flatters it. The second judge is fair, and more erratic.

    Parameters
    ----------
    n_prompts : int, default=500
        The number of prompts, up to 250,000. There are four rows for each.
    random_state : int, Generator, RandomState or None, default=None
        The same seed gives the same table.

    Returns
    -------
    table : DataFrame of shape (4 * n_prompts, 9)
        Each response's `id`, `prompt_id`, `system`, `prompt` and `response`. Then come the first judge's `verdict`,
        "pass" or "fail", its stated `confidence` in that and its `grade`, and the other judge's `second_verdict`.
    true : DataFrame of shape (4 * n_prompts, 2)
        The true `verdict` and `grade`.

    Examples
    --------
    >>> table, true = make_verdicts(random_state=0)
    >>> given, truly = ((one["verdict"] == "pass").groupby(table["system"]).mean() for one in (table, true))
    >>> given.idxmax(), truly.idxmin()
    ('delta', 'delta')
    """
    if check_count("n_prompts", n_prompts) > _MOST_PROMPTS:
        raise InputError(f"n_prompts must be at most {_MOST_PROMPTS:,}, not {n_prompts:,}.")
    rng = np.random.default_rng(as_seed(random_state))
    prompt = np.repeat(np.arange(n_prompts), len(_SKILLS))
    system = np.tile(list(_SKILLS), n_prompts)
    rows = len(prompt)
    quality = np.tile(list(_SKILLS.values()), n_prompts) - rng.normal(size=n_prompts)[prompt] + rng.normal(size=rows)
    seen = quality + _FLATTERY * (system == _FLATTERED) + rng.normal(scale=_JUDGE_NOISE, size=rows)

    first, second = rng.integers(*_FACTORS, size=(n_prompts, 2))[prompt].T
    misses = rng.uniform(*_MISSES[_grades(quality) - 1].T) * rng.choice([-1, 1], rows)
    guesses = np.rint(first * second * (1 + misses)).astype(int)
    columns = {
        "id": [f"R{number}" for number in range(1, rows + 1)],
        "prompt_id": [f"P{number}" for number in prompt + 1],
        "system": system,
        "prompt": [f"Roughly, what is {one} times {other}?" for one, other in zip(first, second, strict=True)],
        "response": [_STYLES[name].format(guess) for name, guess in zip(system, guesses, strict=True)],
        "verdict": _verdicts(seen),
        "confidence": expit(_SURENESS * np.abs(seen)).round(2),
        "grade": _grades(seen),
        "second_verdict": _verdicts(quality + rng.normal(scale=_SECOND_JUDGE_NOISE, size=rows)),
    }
    return pd.DataFrame(columns), pd.DataFrame({"verdict": _verdicts(quality), "grade": _grades(quality)})


def _verdicts(quality: np.ndarray) -> np.ndarray:
    return np.where(quality > 0, "pass", "fail")


def _grades(quality: np.ndarray) -> np.ndarray:
    return 1 + np.searchsorted(_GRADE_EDGES, quality)
