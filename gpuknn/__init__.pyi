"""The lazily loaded names, for editors and type checkers."""

from . import distributed as distributed, plot as plot
from .audit import audit_labels as audit_labels
from .backend.config import (
    config_context as config_context,
    get_config as get_config,
    set_config as set_config,
)
from .estimators.chains import (
    TemplateReduction as TemplateReduction,
    TWKNNClassifier as TWKNNClassifier,
    nearest_neighbor_chains as nearest_neighbor_chains,
)
from .estimators.classifier import KNeighborsClassifier as KNeighborsClassifier
from .estimators.condensing import (
    CondensedNearestNeighbor as CondensedNearestNeighbor,
    FastCondensedNearestNeighbor as FastCondensedNearestNeighbor,
)
from .estimators.editing import (
    EditedNearestNeighbors as EditedNearestNeighbors,
    HoldoutEditing as HoldoutEditing,
    Multiedit as Multiedit,
    TomekLinks as TomekLinks,
)
from .estimators.functions import Neighbors as Neighbors, knn as knn
from .estimators.multi_k import (
    AKNNClassifier as AKNNClassifier,
    KNeighborsClassifierCV as KNeighborsClassifierCV,
)
from .estimators.neighborhood import (
    FK3NClassifier as FK3NClassifier,
    NeighborhoodClassifier as NeighborhoodClassifier,
)
from .estimators.neighbors import NearestNeighbors as NearestNeighbors
from .estimators.pairwise import pairwise_distances as pairwise_distances
from .estimators.prototypes import MinimumDistanceClassifier as MinimumDistanceClassifier
from .estimators.radius import (
    RadiusNeighborsClassifier as RadiusNeighborsClassifier,
    RadiusNeighborsRegressor as RadiusNeighborsRegressor,
)
from .estimators.reduced import ReducedClassifier as ReducedClassifier
from .estimators.regressor import KNeighborsRegressor as KNeighborsRegressor
from .estimators.sampling import (
    RandomSampling as RandomSampling,
    SampledKNNClassifier as SampledKNNClassifier,
)
from .estimators.transformer import KNeighborsTransformer as KNeighborsTransformer
from .search.self_check import SlowEngineWarning as SlowEngineWarning
from .shrinking import ShrunkClassifier as ShrunkClassifier, shrink as shrink
from .storage import load as load, save as save

__version__: str
