"""Plots in scikit-learn's manner, and self-contained HTML pages."""

from demur.report.pages.audit import audit_page
from demur.report.pages.evaluation import evaluation_page, training_page
from demur.report.plots.abstention import AbstentionDisplay
from demur.report.plots.evidence import EvidenceDisplay
from demur.report.plots.histogram import UnmixedHistogramDisplay
from demur.report.plots.path import SolutionPathDisplay
from demur.report.plots.rates import FlipMatrixDisplay, RatesDisplay
from demur.report.plots.region import FeasibleRegionDisplay
from demur.report.plots.roc import CorrectedRocDisplay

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
