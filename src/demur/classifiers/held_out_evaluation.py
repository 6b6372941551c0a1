"""What to expect of a fitted model, from its answers on the out-of-fold rows that it keeps."""

from dataclasses import replace

import numpy as np

from demur.classifiers.noise_aware import NoiseAwareClassifier, cases_of
from demur.metrics.evaluation import evaluate_study
from demur.metrics.overlap import Noise, allowing_for_overlap
from demur.metrics.results import Evaluation
from demur.metrics.study import OutputColumns, study_of
from demur.noise.edited_labels import EDITED


def held_out_evaluation(
    model: NoiseAwareClassifier, *, confidence: float | None = None, seed: int | None = None
) -> Evaluation:
    """The model's rule as it is now set. The confidence and the seed default to those of its estimate."""
    held_out = model.held_out_
    classes = len(held_out.classes)
    posterior = cases_of(model).posterior
    predicted, abstained = model.decision_.apply(posterior)
    action = np.where(abstained, classes, predicted)  # the code after the last class stands for abstaining
    rows = held_out.rows.attach(score=posterior, predicted=predicted, action=action)
    answers = OutputColumns("", tuple(range(classes)))
    # Whether the noise was estimated on the very rows that are evaluated.
    same_rows = held_out.is_checked or isinstance(model.noise, str)

    def evaluate_under(noise: Noise) -> Evaluation:
        study = study_of(held_out.classes, rows, answers, noise, same_rows=same_rows, like=model.noise_)
        return evaluate_study(study.drawn_with(confidence=confidence, seed=seed))

    judged = allowing_for_overlap(evaluate_under, model.noise_)
    edited = [notice for notice in model.warnings_ if notice.code == EDITED]
    return replace(judged, warnings=[*edited, *judged.warnings])
