"""The default scorer: linear, kernel and boosted-tree learners, cross-fitted and stacked."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from demur._core.rows import Block
from demur._core.threads import Map
from demur.noise.link import LabelLikelihood, StackedEnsemble, fit_stack, fit_stack_and_flips, mild_flips
from demur.noise.rates.counts import ScoreBins
from demur.noise.rates.evidence import RateEvidence
from demur.scoring.encoder import Encoder
from demur.scoring.folds import Split
from demur.scoring.smooth import Landmarks, Linear, RidgePath
from demur.scoring.trees import Trees, fit_trees

_MOST_CLASSES_FOR_TREES = 30  # boosting grows a tree for each class in every round


@dataclass(frozen=True, eq=False)
class Blend:
    """A model of P(given label | x) for each fold."""

    encoder: Encoder
    linear: Linear
    landmarks: Landmarks
    kernel: Linear
    trees: Trees | None
    stack: StackedEnsemble

    def scores(self, X: Any, fold: int | None = None) -> np.ndarray:
        """(rows, classes) scores by the model that never saw `fold`, or for new rows by all of them."""
        features = self.encoder.transform(X)
        # Single precision is twice as fast, but would let a new row's last digits depend on its batch.
        design = features.design if fold is None else features.design.astype(np.float32)
        members = [self.linear.logits(design, fold), self.kernel.logits(self.landmarks.similarity(design), fold)]
        if self.trees is not None:
            members.append(self.trees.logits(features.values, fold))
        return self.stack.scores(np.array(members))


def fit_blend(
    X: Any,
    given: np.ndarray,
    weight: np.ndarray,
    splits: list[Split],
    allowed: np.ndarray,
    rows_to_score: int,
    seed: int,
    run: Map,
) -> tuple[Blend, np.ndarray]:
    """The blend and its out-of-fold scores. `allowed[i, j]` says whether true class i can be given label j.

    The more rows there are to score, the smaller the models, since scoring is then most of the work.
    """
    encoder = Encoder.fit(X)
    features = encoder.transform(X)
    values, design = features.values, features.design.astype(np.float32)
    del features
    landmarks = Landmarks.choose(design, 700 if len(given) <= 15_000 else 400, np.random.default_rng(seed))
    flips, linear, kernel, members = _fit_smooth(design, landmarks, given, weight, splits, allowed, run)

    trees = None
    if len(allowed) <= _MOST_CLASSES_FOR_TREES:
        rounds = int(np.clip(2e7 / (rows_to_score * len(members[0])), 50, 600))
        evidence = LabelLikelihood.of_labels(given, flips, weight)
        trees, by_trees = fit_trees(values, encoder.categories, evidence, splits, rounds, seed, run)
        members = np.concatenate([members, by_trees[None]])
    stack = fit_stack_and_flips(members, given, weight, flips)
    return Blend(encoder, linear, landmarks, kernel, trees, stack), stack.scores(members)


def _fit_smooth(
    design: Any,
    landmarks: Landmarks,
    given: np.ndarray,
    weight: np.ndarray,
    splits: list[Split],
    allowed: np.ndarray,
    run: Map,
) -> tuple[np.ndarray, Linear, Linear, np.ndarray]:
    """A rough flip matrix from a first fit, then both models trained under it, and their out-of-fold logits.

    Training under that matrix is what keeps the learners from memorising wrong labels.
    """
    whitening = landmarks.whitening()
    mapped = np.empty((len(given), whitening.shape[1]), dtype=np.float32)

    def map_rows(start: int) -> None:
        mapped[start : start + 4_000] = landmarks.similarity(design[start : start + 4_000]) @ whitening

    run(map_rows, range(0, len(given), 4_000))
    paths = [RidgePath(design, splits, run), RidgePath(mapped, splits, run)]
    mild = mild_flips(given, weight, allowed)
    evidence = LabelLikelihood.of_labels(given, mild, weight)
    members = np.array([path.fit(evidence)[1] for path in paths], dtype=float)
    rough = Block(np.arange(len(given)), given, fit_stack(members, evidence, mild).scores(members), weight)
    flips = RateEvidence.read(rough.total(ScoreBins.from_sample(rough).count), allowed, 0.95).matrix()
    # Understating the noise leaves the learners room to find purer regions than the rough fit did.
    flips = 0.88 * flips + 0.02 * mild + 0.1 * np.eye(len(allowed))

    evidence = LabelLikelihood.of_labels(given, flips, weight)
    (linear, by_linear), (kernel, by_kernel) = (path.fit(evidence) for path in paths)
    on_similarities = Linear(kernel.coef.astype(float) @ whitening.T, kernel.intercept)
    return flips, linear, on_similarities, np.array([by_linear, by_kernel], dtype=float)
