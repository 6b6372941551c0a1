"""Decision rules for `NoiseAwareClassifier`. Every rate and cost here is about the true labels."""

from demur.classifiers.rules.decision import Decision
from demur.classifiers.rules.setting import AbstainBudget, ErrorCap, LeastCost, MinMax, NeymanPearson

__all__ = ["AbstainBudget", "Decision", "ErrorCap", "LeastCost", "MinMax", "NeymanPearson"]
