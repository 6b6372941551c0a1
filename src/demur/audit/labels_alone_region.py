"""The contaminations that the labels alone allow (Blanchard et al. 2016, Figure 2)."""

import numpy as np

from demur._core.errors import InputError, listed
from demur.noise.estimate import NoiseEstimate, findings_of
from demur.noise.noise_model import NoiseModel


def labels_alone_region(found: NoiseEstimate) -> np.ndarray:
    """The four corners, as `NoiseModel.feasible_region` gives them. A spot check does not move them."""
    findings = findings_of(found)
    measured = findings.evidence.measured
    if not measured.all():
        raise InputError(
            f"The labels alone could not measure {listed(found.classes[~measured])}, so the region is "
            "unknown. Add rows, or features that tell the classes apart."
        )
    alone = findings.labels_alone
    return NoiseModel(found.classes, alone.flip_matrix, alone.true_prior).feasible_region()
