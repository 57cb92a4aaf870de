"""The front door. Each name loads on first use."""

from .adaptive.aknn import AKNNClassifier as AKNNClassifier
from .adaptive.distance import AdaptiveDistanceClassifier as AdaptiveDistanceClassifier
from .adaptive.leave_one_out import check_tuning as check_tuning, tuner_of as tuner_of
from .adaptive.neighborhood import (
    FK3NClassifier as FK3NClassifier,
    NeighborhoodClassifier as NeighborhoodClassifier,
)
from .adaptive.scaling import RangeScaling as RangeScaling
from .adaptive.tuned import (
    KNeighborsClassifierCV as KNeighborsClassifierCV,
    check_share as check_share,
    learned_from as learned_from,
)
from .common.base import (
    Call as Call,
    IndexedEstimator as IndexedEstimator,
    accuracy as accuracy,
    check_count as check_count,
    is_correct as is_correct,
)
from .common.deciding import probabilities_in as probabilities_in, require_voters as require_voters
from .common.docstrings import documented as documented
from .common.features import Features as Features
from .common.indexed import GivenRows as GivenRows, IndexedState as IndexedState, Targets as Targets
from .common.indexing import (
    Neighbors as Neighbors,
    find_neighbors as find_neighbors,
    index_of as index_of,
)
from .common.labels import (
    Labels as Labels,
    SparseCodes as SparseCodes,
    as_vector as as_vector,
    check_labels as check_labels,
    check_sample_weight as check_sample_weight,
    class_weights as class_weights,
    encode_labels as encode_labels,
)
from .common.names import RowNames as RowNames
from .common.outliers import decoded as decoded, outlier_labels as outlier_labels
from .common.searches import KNeighborsMixin as KNeighborsMixin
from .common.state import (
    ClassifierAttribute as ClassifierAttribute,
    FittedAttribute as FittedAttribute,
    State as State,
    StatefulEstimator as StatefulEstimator,
    check_unchanged as check_unchanged,
)
from .common.voter import check_ks as check_ks
from .learned.base import plain_and_learned_points as plain_and_learned_points
from .learned.classifier import LearnedKNNClassifier as LearnedKNNClassifier
from .learned.distance import DistanceState as DistanceState, LearnedDistance as LearnedDistance
from .learned.training_set import TrainingSet as TrainingSet
from .neighbors.classifier import KNeighborsClassifier as KNeighborsClassifier
from .neighbors.functions import knn as knn
from .neighbors.nearest import NearestNeighbors as NearestNeighbors
from .neighbors.pairwise import pairwise_distances as pairwise_distances
from .neighbors.radius import (
    RadiusNeighborsClassifier as RadiusNeighborsClassifier,
    RadiusNeighborsRegressor as RadiusNeighborsRegressor,
)
from .neighbors.regressor import KNeighborsRegressor as KNeighborsRegressor
from .neighbors.transformer import KNeighborsTransformer as KNeighborsTransformer
from .selection.audit import LabelAudit as LabelAudit, audit_labels as audit_labels
from .selection.chains import nearest_neighbor_chains as nearest_neighbor_chains
from .selection.choosing import classes_of as classes_of, take_rows as take_rows
from .selection.prototypes import MinimumDistanceClassifier as MinimumDistanceClassifier
from .selection.reduced import ReducedClassifier as ReducedClassifier
from .selection.reducers.all_knn import AllKNN as AllKNN
from .selection.reducers.base import ReducerState as ReducerState
from .selection.reducers.drop import DROP as DROP
from .selection.reducers.fcnn import FastCondensedNearestNeighbor as FastCondensedNearestNeighbor
from .selection.reducers.hart import CondensedNearestNeighbor as CondensedNearestNeighbor
from .selection.reducers.holdout import HoldoutEditing as HoldoutEditing
from .selection.reducers.icf import IterativeCaseFiltering as IterativeCaseFiltering
from .selection.reducers.multiedit import Multiedit as Multiedit
from .selection.reducers.sampling import RandomSampling as RandomSampling
from .selection.reducers.strategy import (
    depleted_classes as depleted_classes,
    spared_classes as spared_classes,
    warn_of_harm as warn_of_harm,
)
from .selection.reducers.templates import TemplateReduction as TemplateReduction
from .selection.reducers.tomek import TomekLinks as TomekLinks
from .selection.reducers.voronoi import VoronoiCondensing as VoronoiCondensing
from .selection.reducers.wilson import EditedNearestNeighbors as EditedNearestNeighbors
from .selection.sampled import SampledKNNClassifier as SampledKNNClassifier
from .selection.shrinking import (
    ShrunkClassifier as ShrunkClassifier,
    SizeCurve as SizeCurve,
    shrink as shrink,
)
from .selection.shrinking.trials import ALL_ROWS as ALL_ROWS
from .selection.twknn import TWKNNClassifier as TWKNNClassifier

REDUCERS: list[str]
