"""Turning neighbours into decisions, in batched Array API calls."""

from . import vote
from .adaptive import AKNN_RULES, AdaptiveRule
from .fusion import fused_ballots, index_profiles, training_profiles
from .means import weighted_means
from .neighborhoods import Neighborhoods, Radius, find_neighborhoods, majorities
from .rule import NO_CLASS, Voters, VoteRule
from .vote import check_tie_break
from .weights import WEIGHTINGS, Weighting

__all__ = [
    "AKNN_RULES",
    "NO_CLASS",
    "WEIGHTINGS",
    "AdaptiveRule",
    "Neighborhoods",
    "Radius",
    "VoteRule",
    "Voters",
    "Weighting",
    "check_tie_break",
    "find_neighborhoods",
    "fused_ballots",
    "index_profiles",
    "majorities",
    "training_profiles",
    "vote",
    "weighted_means",
]
