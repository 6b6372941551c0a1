"""Classification with wrong labels: measure the noise, correct for it, and abstain when unsure."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from demur.abstention import abstained as abstained
    from demur.audit.estimate import estimate_noise as estimate_noise
    from demur.audit.estimate import estimate_noise_from_scores as estimate_noise_from_scores
    from demur.audit.mixture import MixtureProportion as MixtureProportion
    from demur.audit.mixture import mixture_proportion as mixture_proportion
    from demur.classifiers.noise_aware import NoiseAwareClassifier as NoiseAwareClassifier
    from demur.classifiers.noise_aware_svc import NoiseAwareSVC as NoiseAwareSVC
    from demur.classifiers.reject_svc import RejectSVC as RejectSVC
    from demur.errors import DemurWarning as DemurWarning
    from demur.errors import InputError as InputError
    from demur.errors import Notice as Notice
    from demur.files.archive import load as load
    from demur.files.archive import save as save
    from demur.metrics.comparison import compare as compare
    from demur.metrics.evaluation import evaluate as evaluate
    from demur.noise.estimate import NoiseEstimate as NoiseEstimate
    from demur.noise.model import NoiseModel as NoiseModel
    from demur.noise.plan import CheckPlan as CheckPlan

__version__ = "0.1.0"

# Names load on first use, so that `demur --help` imports no scientific library.
_HOMES = {
    "CheckPlan": "noise.plan",
    "DemurWarning": "errors",
    "InputError": "errors",
    "MixtureProportion": "audit.mixture",
    "NoiseAwareClassifier": "classifiers.noise_aware",
    "NoiseAwareSVC": "classifiers.noise_aware_svc",
    "NoiseEstimate": "noise.estimate",
    "NoiseModel": "noise.model",
    "Notice": "errors",
    "RejectSVC": "classifiers.reject_svc",
    "abstained": "abstention",
    "compare": "metrics.comparison",
    "estimate_noise": "audit.estimate",
    "estimate_noise_from_scores": "audit.estimate",
    "evaluate": "metrics.evaluation",
    "load": "files.archive",
    "mixture_proportion": "audit.mixture",
    "save": "files.archive",
}
_MODULES = ("datasets", "metrics", "report", "rules", "svm")

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"demur.{name}")
    if name in _HOMES:
        return getattr(import_module(f"demur.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'demur' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
