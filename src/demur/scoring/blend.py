"""The default scorer: linear, kernel and boosted-tree learners, cross-fitted and stacked."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.noise.counts import ScoreBins
from demur.noise.flips import Flips
from demur.noise.link import Evidence, Stack, fit_stack, fit_stack_and_flips, mild_flips
from demur.noise.rows import Block
from demur.scoring.encoder import Encoder
from demur.scoring.folds import Split
from demur.scoring.smooth import Landmarks, Linear, RidgePath
from demur.scoring.trees import Trees, fit_trees
from demur.threads import Map

_LANDMARKS = 700


@dataclass(frozen=True, eq=False)
class Blend:
    """A model of P(given label | x) for each fold."""

    encoder: Encoder
    linear: Linear
    landmarks: Landmarks
    kernel: Linear
    trees: Trees
    stack: Stack

    def scores(self, X: Any, fold: int | None = None) -> np.ndarray:
        """(rows, classes) scores by the model that never saw `fold`, or for new rows by all of them."""
        features = self.encoder.transform(X)
        members = [
            self.linear.logits(features.design, fold),
            self.kernel.logits(self.landmarks.similarity(features.design), fold),
            self.trees.logits(features.values, fold),
        ]
        return self.stack.scores(np.array(members))


def fit_blend(
    X: Any, given: np.ndarray, weight: np.ndarray, splits: list[Split], allowed: np.ndarray, seed: int, run: Map
) -> tuple[Blend, np.ndarray]:
    """The blend and its out-of-fold scores. `allowed[i, j]` says whether true class i can be given label j.

    The two fast learners go first and give a rough flip matrix. All three are then trained under that matrix,
    which is what keeps them from memorising wrong labels.
    """
    encoder = Encoder.fit(X)
    features = encoder.transform(X)
    design = features.design.astype(np.float32)
    landmarks = Landmarks.choose(design, _LANDMARKS, np.random.default_rng(seed))
    whitening = landmarks.whitening()
    paths = [RidgePath(design, splits, run), RidgePath(landmarks.similarity(design) @ whitening, splits, run)]

    mild = mild_flips(given, weight, allowed)
    evidence = Evidence.of_labels(given, mild, weight)
    members = np.array([path.fit(evidence)[1] for path in paths], dtype=float)
    rough = Block(np.arange(len(given)), given, fit_stack(members, evidence, mild).scores(members), weight)
    flips = Flips.read(rough.total(ScoreBins.from_sample(rough).count), allowed, 0.95).matrix()
    # Understating the noise leaves the learners room to find purer regions than the rough fit did.
    flips = 0.88 * flips + 0.02 * mild + 0.1 * np.eye(len(allowed))
    evidence = Evidence.of_labels(given, flips, weight)

    (linear, by_linear), (kernel, by_kernel) = (path.fit(evidence) for path in paths)
    trees, by_trees = fit_trees(features.values, encoder.categories, evidence, splits, seed, run)
    members = np.array([by_linear, by_kernel, by_trees], dtype=float)
    stack = fit_stack_and_flips(members, given, weight, flips)
    on_similarities = Linear(kernel.coef.astype(float) @ whitening.T, kernel.intercept)
    return Blend(encoder, linear, landmarks, on_similarities, trees, stack), stack.scores(members)
