"""The public names. Each loads on first use."""

from . import distributed as distributed, plot as plot
from .backend import (
    config_context as config_context,
    get_config as get_config,
    set_config as set_config,
)
from .estimators import (
    DROP as DROP,
    AdaptiveDistanceClassifier as AdaptiveDistanceClassifier,
    AKNNClassifier as AKNNClassifier,
    AllKNN as AllKNN,
    CondensedNearestNeighbor as CondensedNearestNeighbor,
    EditedNearestNeighbors as EditedNearestNeighbors,
    FastCondensedNearestNeighbor as FastCondensedNearestNeighbor,
    FK3NClassifier as FK3NClassifier,
    HoldoutEditing as HoldoutEditing,
    IterativeCaseFiltering as IterativeCaseFiltering,
    KNeighborsClassifier as KNeighborsClassifier,
    KNeighborsClassifierCV as KNeighborsClassifierCV,
    KNeighborsRegressor as KNeighborsRegressor,
    KNeighborsTransformer as KNeighborsTransformer,
    LabelAudit as LabelAudit,
    LearnedDistance as LearnedDistance,
    LearnedKNNClassifier as LearnedKNNClassifier,
    MinimumDistanceClassifier as MinimumDistanceClassifier,
    Multiedit as Multiedit,
    NearestNeighbors as NearestNeighbors,
    NeighborhoodClassifier as NeighborhoodClassifier,
    Neighbors as Neighbors,
    RadiusNeighborsClassifier as RadiusNeighborsClassifier,
    RadiusNeighborsRegressor as RadiusNeighborsRegressor,
    RandomSampling as RandomSampling,
    ReducedClassifier as ReducedClassifier,
    SampledKNNClassifier as SampledKNNClassifier,
    ShrunkClassifier as ShrunkClassifier,
    SizeCurve as SizeCurve,
    TemplateReduction as TemplateReduction,
    TomekLinks as TomekLinks,
    TWKNNClassifier as TWKNNClassifier,
    VoronoiCondensing as VoronoiCondensing,
    audit_labels as audit_labels,
    knn as knn,
    nearest_neighbor_chains as nearest_neighbor_chains,
    pairwise_distances as pairwise_distances,
    shrink as shrink,
)
from .reduction import Chains as Chains
from .search import SlowEngineWarning as SlowEngineWarning
from .storage import load as load, save as save
from .tables import TableClassifier as TableClassifier

__version__: str
