"""The reject-option SVM on arrays: its loss, linear program and dictionaries."""

from demur.svm.bounds import RateBounds
from demur.svm.dictionaries import DecisionStumps, GaussianBumps
from demur.svm.path import SolutionPath, max_alpha, solve_path
from demur.svm.problem import DoubleHinge
from demur.svm.solver import Solution, solve
from demur.svm.stability import SelectionStability

__all__ = [
    "DecisionStumps",
    "DoubleHinge",
    "GaussianBumps",
    "RateBounds",
    "SelectionStability",
    "Solution",
    "SolutionPath",
    "max_alpha",
    "solve",
    "solve_path",
]
