"""What test_retuning.py runs under its changed copy of the source: `python -m store.retuning RESULTS`."""

import json
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
from store.kept_things import NUMBERS, figures, sample
from store.make_kept import KEPT, extended

import demur


def new_fits():
    """For each retuned constant, figures that depend on it and on none of the others."""
    table, true, given = sample()
    plan = demur.load(KEPT / "v1" / "check-plan.demur")
    model = demur.NoiseAwareClassifier(noise=None, cv=2, random_state=0).fit(table[NUMBERS], given)
    found = demur.estimate_noise_from_scores(table["size"], given, confidence=0.999, random_state=0)
    fits = {
        "kernel width": model.predict_proba(table[NUMBERS].head()),
        "levels": found.flip_rates_interval,
        "band edges": plan.estimate.plan_check(60, random_state=0).rows,
        "covariates": plan.resolve(true[plan.rows]).wrong_probability,
    }
    return {name: np.round(values, 4).tolist() for name, values in fits.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore", demur.DemurWarning)
    results = {"new fits": new_fits()}
    for path in KEPT.glob("v*/*.demur"):
        results[str(path.relative_to(KEPT))] = figures(demur.load(path))
    for path in KEPT.glob("v*/audit-answered"):
        results[str(path.relative_to(KEPT))] = extended(Path(shutil.copytree(path, path.parent.name)))
    Path(sys.argv[1]).write_text(json.dumps(results))
