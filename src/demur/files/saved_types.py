"""The only classes that a saved file can hold.

A name on the left, and the fields or parameters of its class, are part of the file format. A class may move, and may
gain a field that has a default. Any other change needs a new format version.
"""

from importlib import import_module

# Frozen dataclasses are saved by their fields; estimators by their parameters and fitted attributes.
TYPES = {
    "notice": "demur.errors.Notice",
    "noise-model": "demur.noise.model.NoiseModel",
    # estimates and checks
    "noise-estimate": "demur.noise.estimate.NoiseEstimate",
    "block": "demur.noise.rows.Block",
    "score-bins": "demur.noise.counts.ScoreBins",
    "flips": "demur.noise.flips.Flips",
    "plateau": "demur.noise.plateau.Plateau",
    "rates": "demur.noise.rates.Rates",
    "calibration": "demur.noise.calibration.Calibration",
    "check-plan": "demur.noise.plan.CheckPlan",
    "strata": "demur.noise.plan.Strata",
    "spot-check": "demur.noise.spot_check.SpotCheck",
    "survey": "demur.noise.survey.Survey",
    "mistakes": "demur.noise.mistakes.Mistakes",
    "logit": "demur.noise.logit.Logit",
    "mixture-proportion": "demur.audit.mixture.MixtureProportion",
    "audit": "demur.files.audit.Audit",
    "audit-source": "demur.files.audit.Source",
    "cluster-audit": "demur.distributed.folder.ClusterAudit",
    "partitions": "demur.distributed.rows.Partitions",
    # the default learners
    "blend": "demur.scoring.blend.Blend",
    "encoder": "demur.scoring.encoder.Encoder",
    "scaler": "demur.scoring.encoder.Scaler",
    "bag": "demur.scoring.words.Bag",
    "vocabulary": "demur.scoring.words.Vocabulary",
    "linear": "demur.scoring.smooth.Linear",
    "landmarks": "demur.scoring.smooth.Landmarks",
    "trees": "demur.scoring.trees.Trees",
    "stack": "demur.noise.link.Stack",
    # classifiers
    "table-model": "demur.files.table_model.TableModel",
    "noise-aware-classifier": "demur.classifiers.noise_aware.NoiseAwareClassifier",
    "noise-aware-svc": "demur.classifiers.noise_aware_svc.NoiseAwareSVC",
    "kernel-machine": "demur.classifiers.kernel_machine.KernelMachine",
    "held-out": "demur.classifiers.held_out.HeldOut",
    "rate-range": "demur.classifiers.held_out.RateRange",
    "checked-posterior": "demur.classifiers.checked_posterior.CheckedPosterior",
    "decision": "demur.classifiers.decision.Decision",
    "least-cost": "demur.classifiers.rules.LeastCost",
    "min-max": "demur.classifiers.rules.MinMax",
    "neyman-pearson": "demur.classifiers.rules.NeymanPearson",
    "abstain-budget": "demur.classifiers.rules.AbstainBudget",
    "error-cap": "demur.classifiers.rules.ErrorCap",
    "reject-svc": "demur.classifiers.reject_svc.RejectSVC",
    "gaussian-bumps": "demur.svm.dictionaries.GaussianBumps",
    "decision-stumps": "demur.svm.dictionaries.DecisionStumps",
    "double-hinge": "demur.svm.loss.DoubleHinge",
    "solution-path": "demur.svm.path.SolutionPath",
}


def name_of(cls: type) -> str | None:
    """None for any other class, a subclass too."""
    home = f"{cls.__module__}.{cls.__qualname__}"
    return next((name for name in TYPES if TYPES[name] == home), None)


def class_of(name: str) -> type:
    """Imported only now, so that loading an estimate needs neither scikit-learn nor LightGBM."""
    module, _, attribute = TYPES[name].rpartition(".")
    return getattr(import_module(module), attribute)
