"""Plots in scikit-learn's manner, and self-contained HTML pages."""

from demur.report.abstention_plot import AbstentionDisplay
from demur.report.evidence_plot import EvidenceDisplay
from demur.report.histogram_plot import UnmixedHistogramDisplay
from demur.report.matrix_plot import FlipMatrixDisplay
from demur.report.of_audit import audit_page
from demur.report.of_evaluation import evaluation_page
from demur.report.of_training import training_page
from demur.report.path_plot import SolutionPathDisplay
from demur.report.rates_plot import RatesDisplay
from demur.report.region_plot import FeasibleRegionDisplay
from demur.report.roc_plot import CorrectedRocDisplay

__all__ = [
    "AbstentionDisplay",
    "CorrectedRocDisplay",
    "EvidenceDisplay",
    "FeasibleRegionDisplay",
    "FlipMatrixDisplay",
    "RatesDisplay",
    "SolutionPathDisplay",
    "UnmixedHistogramDisplay",
    "audit_page",
    "evaluation_page",
    "training_page",
]
