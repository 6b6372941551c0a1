"""Decision rules for `NoiseAwareClassifier`. Every rate and cost here is about the true labels."""

from demur.classifiers.decision import Decision
from demur.classifiers.decision_rules import AbstainBudget, ErrorCap, LeastCost, MinMax, NeymanPearson

__all__ = ["AbstainBudget", "Decision", "ErrorCap", "LeastCost", "MinMax", "NeymanPearson"]
