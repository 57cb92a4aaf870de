"""The lazily loaded names, for editors and type checkers."""

from . import distributed as distributed, plot as plot
from .backend.config import (
    config_context as config_context,
    get_config as get_config,
    set_config as set_config,
)
from .estimators.adaptive.multi_k import (
    AKNNClassifier as AKNNClassifier,
    KNeighborsClassifierCV as KNeighborsClassifierCV,
)
from .estimators.adaptive.neighborhood import (
    FK3NClassifier as FK3NClassifier,
    NeighborhoodClassifier as NeighborhoodClassifier,
)
from .estimators.common.indexing import Neighbors as Neighbors
from .estimators.neighbors.classifier import KNeighborsClassifier as KNeighborsClassifier
from .estimators.neighbors.functions import knn as knn
from .estimators.neighbors.nearest import NearestNeighbors as NearestNeighbors
from .estimators.neighbors.pairwise import pairwise_distances as pairwise_distances
from .estimators.neighbors.radius import (
    RadiusNeighborsClassifier as RadiusNeighborsClassifier,
    RadiusNeighborsRegressor as RadiusNeighborsRegressor,
)
from .estimators.neighbors.regressor import KNeighborsRegressor as KNeighborsRegressor
from .estimators.neighbors.transformer import KNeighborsTransformer as KNeighborsTransformer
from .estimators.selection.audit import audit_labels as audit_labels
from .estimators.selection.chains import (
    TemplateReduction as TemplateReduction,
    TWKNNClassifier as TWKNNClassifier,
    nearest_neighbor_chains as nearest_neighbor_chains,
)
from .estimators.selection.condensing import (
    CondensedNearestNeighbor as CondensedNearestNeighbor,
    FastCondensedNearestNeighbor as FastCondensedNearestNeighbor,
)
from .estimators.selection.editing import (
    EditedNearestNeighbors as EditedNearestNeighbors,
    HoldoutEditing as HoldoutEditing,
    Multiedit as Multiedit,
    TomekLinks as TomekLinks,
)
from .estimators.selection.prototypes import MinimumDistanceClassifier as MinimumDistanceClassifier
from .estimators.selection.reduced import ReducedClassifier as ReducedClassifier
from .estimators.selection.sampling import (
    RandomSampling as RandomSampling,
    SampledKNNClassifier as SampledKNNClassifier,
)
from .estimators.selection.shrinking import ShrunkClassifier as ShrunkClassifier, shrink as shrink
from .search.engines.self_check import SlowEngineWarning as SlowEngineWarning
from .storage import load as load, save as save

__version__: str
