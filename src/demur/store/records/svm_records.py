"""The saved forms of svms."""

from typing import Any

from demur.classifiers.kernel_machine import KernelMachine
from demur.classifiers.noise_aware_svc import NoiseAwareSVC
from demur.classifiers.reject_svc import RejectSVC
from demur.store.record import Form
from demur.store.records.reflected import reflected
from demur.svm.dictionaries import DecisionStumps, GaussianBumps
from demur.svm.loss import DoubleHinge
from demur.svm.path import SolutionPath

FORMS: list[Form[Any]] = [
    reflected("gaussian-bumps", GaussianBumps),
    reflected("decision-stumps", DecisionStumps),
    reflected("double-hinge", DoubleHinge),
    reflected("solution-path", SolutionPath),
    reflected("noise-aware-svc", NoiseAwareSVC),
    reflected("kernel-machine", KernelMachine),
    reflected("reject-svc", RejectSVC),
]
