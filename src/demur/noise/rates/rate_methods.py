"""The rate estimators, by the names that `method=` takes."""

from demur._core.errors import InputError, listed
from demur.noise.rates.paper import PosteriorEstimator, RocEstimator, VcEstimator
from demur.noise.rates.plateau import PlateauEstimator
from demur.noise.rates.rate_estimator import RateEstimator

ESTIMATORS: dict[str, RateEstimator] = {
    "auto": PlateauEstimator(),
    "vc": VcEstimator(),
    "roc": RocEstimator(),
    "posterior": PosteriorEstimator(),
}


def estimator_for(method: str, classes: int) -> RateEstimator:
    """The estimator of this name, if it takes so many classes."""
    if not isinstance(method, str) or method not in ESTIMATORS:
        raise InputError(f"method must be one of {listed(ESTIMATORS)}, not {method!r}.")
    estimator = ESTIMATORS[method]
    if estimator.two_classes_only and classes > 2:
        raise InputError(f"The {method} method takes two classes, not {classes}. Use method='auto'.")
    return estimator
