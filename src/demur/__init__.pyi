from . import datasets as datasets
from . import metrics as metrics
from . import report as report
from . import rules as rules
from . import svm as svm
from ._core.abstention import abstained as abstained
from ._core.errors import DemurWarning as DemurWarning
from ._core.errors import InputError as InputError
from ._core.errors import Notice as Notice
from .audit.entry_points import estimate_noise as estimate_noise
from .audit.entry_points import estimate_noise_from_scores as estimate_noise_from_scores
from .audit.mixture import MixtureProportion as MixtureProportion
from .audit.mixture import mixture_proportion as mixture_proportion
from .classifiers.noise_aware import NoiseAwareClassifier as NoiseAwareClassifier
from .classifiers.noise_aware_svc import NoiseAwareSVC as NoiseAwareSVC
from .classifiers.reject_svc import RejectSVC as RejectSVC
from .metrics.comparison import compare as compare
from .metrics.comparison_plan import plan_comparison as plan_comparison
from .metrics.evaluation import evaluate as evaluate
from .noise.check.check_result import CheckSummary as CheckSummary
from .noise.estimate import CheckPlan as CheckPlan
from .noise.estimate import NoiseEstimate as NoiseEstimate
from .noise.noise_model import NoiseModel as NoiseModel
from .review.public import Review as Review
from .store.archive import load as load
from .store.archive import save as save

__version__: str
