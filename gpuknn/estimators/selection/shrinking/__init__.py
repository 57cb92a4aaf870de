"""Shrinking a model to a budget: make candidates, judge them on unseen rows, keep the best."""

from .classifier import ShrunkClassifier, SizeCurve, shrink

__all__ = ["ShrunkClassifier", "SizeCurve", "shrink"]
