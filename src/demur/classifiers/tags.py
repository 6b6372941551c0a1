"""What `NoiseAwareClassifier` does for several tags a row."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from demur._core.errors import Notice
from demur._core.labels import row_weights
from demur._core.row_keys import GONE
from demur._core.rows import as_seed
from demur._core.tags import Tags, refuse_with_tags
from demur._core.threads import thread_map
from demur.audit.tags import checked_tags, estimate_tags, score_tags
from demur.metrics.tags import TagEvaluation, judge_tags
from demur.noise.tags import TagEstimate, tag_estimate_of, unmixed
from demur.review.tags.progress import TagPool, TagProgress
from demur.scoring.folds import Split
from demur.scoring.table_reading import embedded
from demur.survey.looks import Looks
from demur.survey.tags import any_of

if TYPE_CHECKING:
    from demur.classifiers.noise_aware import NoiseAwareClassifier

_CONFIDENCE = 0.95


@dataclass(frozen=True, eq=False)
class Tagger:
    """What a model of tags has beside its scorer."""

    flips: np.ndarray  # (2, tags) that its scores still show, as `unmixed` takes them
    evaluation: TagEvaluation  # out of fold, under the `reject_cost` that it was fitted with


def decide(probabilities: np.ndarray, reject_cost: float | None) -> tuple[np.ndarray, np.ndarray]:
    """The likely tags, and whether to abstain on each row, where any wrong tag in it costs 1."""
    tags = probabilities > 0.5
    return tags, any_of(np.abs(tags - probabilities)) > (np.inf if reject_cost is None else reject_cost)


def fit_tagger(model: "NoiseAwareClassifier", X: Any, y: Tags, *, sample_weight: Any, groups: Any) -> None:
    """With answers for these rows, it learns the true tags. Without, it learns the given ones and unmixes them."""
    refuse_with_tags(rule=model.rule, class_prior=model.class_prior, trusted_labels=model.trusted_labels)
    is_own_audit = isinstance(model.noise, str) and model.noise == "estimate"
    found = None if is_own_audit else tag_estimate_of(model.noise)
    tags = checked_tags(X, y, model.classes)
    origin = None
    if found is not None:
        tags = Tags._of(values=tags.among(found.classes), names=found.classes, index=tags.index)
        origin = found._checked_origin(X, tags) if found._looks.answers else None
    seed = as_seed(model.random_state)
    weight = row_weights(sample_weight, len(tags))
    features = embedded(X, model.embed, model.n_jobs)
    if (
        found is not None
        and origin is not None
        and found._features is None
        and np.array_equal(origin, found._rows.position)
    ):
        found = found._with_table(features)
    relabel = None if found is None or origin is None else partial(_taught, found, origin, tags.values)
    with thread_map(model.n_jobs) as run:
        scored = score_tags(
            features,
            tags,
            model.estimator,
            cv=model.cv,
            groups=groups,
            weight=weight,
            seed=seed,
            run=run,
            relabel=relabel,
        )
        notices: list[Notice] = [*tags.notices, *scored.notices]
        if is_own_audit:
            found = estimate_tags(
                tags, scored, random_mistakes=model.random_mistakes, confidence=_CONFIDENCE, seed=seed
            )
            notices = found.warnings
        flips = np.zeros((2, len(tags.names))) if found is None or relabel is not None else found._flips
        predicted, abstained = decide(unmixed(scored.scores, flips), model.reject_cost)
        predictions = Tags._of(values=predicted, names=tags.names)
        judged = judge_tags(tags, predictions, abstained=abstained, found=found, X=X, confidence=_CONFIDENCE, seed=seed)
    model.classes_ = tags.names
    model.scorer_ = scored.model  # type: ignore[assignment]
    model.noise_ = None if found is None else replace(found, _features=None)  # type: ignore[assignment]
    model.warnings_ = notices
    model.tagger_ = Tagger(flips, judged)
    for notice in notices:
        notice.warn()


def _taught(found: TagEstimate, origin: np.ndarray, given: np.ndarray, splits: list[Split]) -> list[np.ndarray]:
    """P(tag is true) by all the answers, and then for each fold by those outside it, which keeps its scores honest."""
    pool = TagPool.of(found)
    by_fold = [found.probabilities]
    for _, test in splits:
        hidden = set(origin[test].tolist())
        looks = Looks(found._looks.asks, tuple(one for one in found._looks.answers if one.position not in hidden))
        by_fold.append(TagProgress(found, pool, looks).probabilities)
    return [np.where((origin == GONE)[:, None], given, chances[origin]) for chances in by_fold]
