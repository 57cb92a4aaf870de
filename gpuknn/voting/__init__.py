"""Turning neighbours into decisions, in batched Array API calls."""

from . import vote
from .adaptive import AKNN_RULES, AdaptiveRule
from .adaptive_distance import AdaptiveElectorate
from .calibration import Calibration, Coefficients
from .conformal import least_probability, remoteness
from .electorate import Asked, Electorate, Poll
from .fusion import fused_ballots, index_profiles, training_profiles
from .means import Averager
from .merging import compacted, gathered, merged
from .neighborhoods import Neighborhoods, Radius, find_neighborhoods, majorities
from .polling import decide, in_cache
from .rule import NO_CLASS, VoteRule
from .scoring import LOG_LOSS, balances_for, check_scoring, credits, score, smoothed
from .tuning import Tuner, Tuning, outcomes_by_k
from .vote import check_tie_break
from .voters import Voters
from .weights import WEIGHTINGS, Weighting

__all__ = [
    "AKNN_RULES",
    "LOG_LOSS",
    "NO_CLASS",
    "WEIGHTINGS",
    "AdaptiveElectorate",
    "AdaptiveRule",
    "Asked",
    "Averager",
    "Calibration",
    "Coefficients",
    "Electorate",
    "Neighborhoods",
    "Poll",
    "Radius",
    "Tuner",
    "Tuning",
    "VoteRule",
    "Voters",
    "Weighting",
    "balances_for",
    "check_scoring",
    "check_tie_break",
    "compacted",
    "credits",
    "decide",
    "find_neighborhoods",
    "fused_ballots",
    "gathered",
    "in_cache",
    "index_profiles",
    "least_probability",
    "majorities",
    "merged",
    "outcomes_by_k",
    "remoteness",
    "score",
    "smoothed",
    "training_profiles",
    "vote",
]
