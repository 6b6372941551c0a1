"""An audit as summary.json holds it, and its first sentences."""

from typing import Any

import numpy as np

from demur import __version__
from demur.noise.estimate import NoiseEstimate
from demur.noise.wording import footing, headline, samples_headline
from demur.workspace.state import Audit

FORMAT_VERSION = 3  # of the audit folder as a whole


def audit_headline(audit: Audit) -> str:
    return samples_headline(audit.estimate) if audit.source.label is None else headline(audit.estimate)


def summarise(audit: Audit) -> dict[str, Any]:
    """Plain Python values only."""
    found = audit.estimate
    source = audit.source
    classes = [str(name) for name in found.classes.tolist()]

    def by_class(values: np.ndarray, intervals: np.ndarray, **more: np.ndarray) -> dict[str, Any]:
        return {
            name: _figure(values[k], intervals[k]) | {key: each[k].item() for key, each in more.items()}
            for k, name in enumerate(classes)
        }

    return {
        "format_version": FORMAT_VERSION,
        "demur_version": __version__,
        "headline": audit_headline(audit),
        "basis": found.basis,
        "rests_on": footing(found),
        "warnings": [{"code": notice.code, "message": notice.message} for notice in audit.warnings],
        "rows": len(found._rows),
        "classes": classes,
        "label_counts": dict(zip(classes, found.label_counts.tolist(), strict=True)),
        "wrong_share": _figure(found.wrong_share, found.wrong_share_interval),
        "flip_rates": by_class(
            found.flip_rates, found.flip_rates_interval, upper=found.flip_rates_upper, measured=found.measured
        ),
        "contamination": by_class(found.contamination, found.contamination_interval),
        "true_prior": by_class(found.true_prior, found.true_prior_interval),
        "flip_matrix": found.flip_matrix.tolist(),
        "contamination_matrix": found.contamination_matrix.tolist(),
        "other_share": found.other_share,
        "disagreement": found.disagreement,
        "flagged_rows": int(found.flagged.sum()),
        "review_first": found._review_first,
        "rows_issued": len(audit.sheet_rows),
        "check": _check(found),
        "review": None if audit.review is None else audit.review.summary(),
        "votes": _votes(found),
        "trusted_labels": [name for name, trusted in zip(classes, found.trusted, strict=True) if trusted],
        "random_mistakes": found.random_mistakes,
        "method": found.method,
        "confidence": found.confidence,
        "seed": found._seed,
        "input": {"files": dict(source.file_rows), "label": source.label, "columns": dict(source.uses)},
        "embedded": {
            name: {"model": column.model.name, "revision": column.model.revision}
            for name, column in audit.vectors.items()
        },
    }


def _figure(value: float, interval: np.ndarray) -> dict[str, float]:
    return {"value": float(value), "low": float(interval[0]), "high": float(interval[1])}


def _votes(found: NoiseEstimate) -> dict[str, Any] | None:
    findings = found
    if findings._panel is None or not findings._has_votes:
        return None
    table = findings._panel.table
    return {"votes": round(table.weight.sum()), "annotators": len(table.annotators)}


def _check(found: NoiseEstimate) -> dict[str, Any] | None:
    if found.check is None:
        return None
    counts = {
        name: int(getattr(found.check, name)) for name in ("rows_checked", "rows_wrong", "rows_unsure", "rows_to_halve")
    }
    return counts | {"agrees": bool(found.check.agrees)}
