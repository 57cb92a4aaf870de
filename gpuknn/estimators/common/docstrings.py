"""The docstring entries that several public names share, each written once.

An entry stands in a docstring as "$name", on a line of its own. An estimator's class and methods
are filled in when it is defined, and a function by `documented`.
"""

from inspect import cleandoc, isfunction
from string import Template
from typing import TypeVar

Documented = TypeVar("Documented")

_METRICS = """
            The distance. For numbers: "minkowski", "euclidean", "sqeuclidean", "manhattan",
            "chebyshev", "cosine", "correlation", "seuclidean", "mahalanobis", "haversine",
            "canberra", "braycurtis" or "nan_euclidean". For bits: "hamming", "jaccard" or another
            of SciPy's names. For tables with text and missing values: "gower", "heom" or "hvdm".
            Or a function of two rows."""
_PRECOMPUTED = """
            With "precomputed", X holds the distances to the training rows."""
_METRIC_OPTIONS = """
        p : float, default=2
            The power of the Minkowski metric: 1 is Manhattan, and 2 is Euclidean.
        metric_params : dict, default=None
            The metric's own parameters: "w" for "minkowski", "V" for "seuclidean", "VI" or "V" for
            "mahalanobis", and "categorical" to name more columns of a table as categories."""
_N_JOBS = """
        n_jobs : int, default=None
            The number of CPU threads. None uses every core, or `OMP_NUM_THREADS` if that is set.
            -1 uses every core, and -2 all but one."""
_DEVICE = """
        device : {"auto", "cpu", "cuda", "cuda:N"}, default=None
            Where to compute. "auto" stays where the rows are, but sends a large set to a GPU if
            that should be faster. None follows `set_config`, which starts as "auto"."""
_OPTIONS = _METRIC_OPTIONS + _N_JOBS + _DEVICE
_MINKOWSKI = """
        metric : str or callable, default="minkowski\""""
_EUCLIDEAN = """
        metric : str or callable, default="euclidean\""""
_COLUMNS = """
        n_features_in_ : int
            The number of columns.
        feature_names_in_ : array of shape (columns,)
            The column names. It exists only if X was a data frame whose names are all text."""
_EQUIPMENT = """
        device_ : str
            Where the model computes, such as "cpu" or "cuda:0".
        engine_ : str
            How it searches: "tuned" for compiled kernels, or "portable" for Array API calls."""
_SEARCH_ATTRIBUTES = f"""{_COLUMNS}
        effective_metric_ : str or callable
            `metric`, with Minkowski's under its own name if it has one, such as "euclidean".
        effective_metric_params_ : dict
            The parameters that go with `effective_metric_`.{_EQUIPMENT}"""

_PARAMETERS = {
    "search_parameters": _MINKOWSKI + _METRICS + _OPTIONS,
    "search_or_precomputed_parameters": _MINKOWSKI + _METRICS + _PRECOMPUTED + _OPTIONS,
    "function_parameters": _EUCLIDEAN + _METRICS + _OPTIONS,
    "function_or_precomputed_parameters": _EUCLIDEAN + _METRICS + _PRECOMPUTED + _OPTIONS,
    "shard_parameters": f"""{_MINKOWSKI}
            The distance, as for `gpuknn.NearestNeighbors`. It cannot be "precomputed", or learn
            from the rows: "gower", "heom" and "hvdm" are refused, and "seuclidean" and
            "mahalanobis" need their "V" or "VI".{_METRIC_OPTIONS}
        n_jobs : int, default=None
            The number of CPU threads for each Dask task. None is 1.
        device : {{"auto", "cpu", "cuda", "cuda:N"}}, default=None
            Where each worker computes. Under "auto", each chooses for itself. None follows
            `set_config`, which starts as "auto".""",
    "tree_parameters": """
        algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
            Whether the search skips far rows by a tree: "brute" never does, the other two names
            do, and "auto" decides from the data. The answers are the same.
        leaf_size : int, default=30
            Ignored: the search sizes its own leaves. It lets scikit-learn code run unchanged.""",
    "weights": """
        weights : {"uniform", "distance", "dudani", "softmax"} or callable, default="uniform"
            How much a neighbour counts at distance d, where d_1 and d_k are the distances to the
            nearest and the farthest neighbour.

            - "uniform": all count alike.
            - "distance": 1 / d. If any are at distance 0, only those count.
            - "dudani": (d_k - d) / (d_k - d_1), or 1 if all are equally far.
            - "softmax": exp(-(d - d_1) / `temperature`).
            - A function maps a (queries, neighbours) array of distances to weights of that shape.
        temperature : float, default=None
            The scale of "softmax" weights: the lower, the more the nearest neighbours count. None
            is 0.07 under "cosine" and "correlation", and elsewhere d_k / 8 for each query.""",
    "tie_break": """
        tie_break : {"nearest", "label"}, default="nearest"
            Under "nearest", rows that tie at the k-th distance share the places left, so their
            order does not matter. A tie of classes goes to the one with the nearest member, then to
            the larger. "label" is scikit-learn's rule: the first k rows vote, and the first in
            `classes_` wins a tie.""",
    "class_weight": """
        class_weight : "balanced" or dict, default=None
            Multiplies the votes of each class. "balanced" makes every class weigh the same in
            total, which helps a rare one. A dict maps classes to weights.""",
    "scored_class_weight": """
        class_weight : "balanced" or dict, default=None
            Multiplies the votes of each class, and how much its rows count in the score.
            "balanced" makes all classes weigh the same. A dict maps classes to weights.""",
    "tuning_parameters": """
        max_neighbors : int, default=50
            The largest k to try. It is capped at the rows available.
        weights : str or callable, default="auto"
            "auto" tries "uniform", "distance" and "softmax". Any value that `KNeighborsClassifier`
            takes fixes the weighting instead.
        temperature : float, default=None
            The scale of "softmax" weights. None chooses it.
        scoring : {"accuracy", "balanced_accuracy", "f1_macro", "neg_log_loss"}, default="accuracy"
            What to maximise. For a rare class, use one of the middle two: with no `class_weight`,
            they also choose `balance_`.
        outlier_label : label, default=None
            What `predict` gives a query whose `score_samples` is below `outlier_rate`. It must be
            text for text classes, and a number for numbers. None gives every query a class.
        outlier_rate : float, default=0.05
            About this share of ordinary queries gets `outlier_label`.""",
    "neighborhood_parameters": """
        delta : float, default=0.1
            The size of a neighbourhood: from 0 to 1 for a relative radius, and 0 or more for an
            absolute one.
        radius : {"relative", "absolute"}, default="relative"
            With d_min and d_max the distances to a query's nearest and farthest training rows,
            "relative" is d_min + `delta` * (d_max - d_min), and "absolute" is max(`delta`, d_min).
            Either way, a neighbourhood is never empty.
        scale : bool, default=True
            Whether to scale each column to [0, 1] by its training range. Rows are never scaled
            under "seuclidean", "mahalanobis", or the metrics for tables, bits and angles.""",
    "shrinking_parameters": """
        keep : float, str or int, default=None
            Asks for the most accurate model within a budget, which is never exceeded. It is a share
            of the rows (0.02 or "2%"), or a whole number of them. Give this or `max_loss`.
        max_loss : float, default=None
            Asks for the smallest model within this much accuracy of kNN on all the rows, as judged
            on held-out rows. 0.01 is one percentage point.
        scoring : {"accuracy", "balanced_accuracy", "f1_macro"}, default="accuracy"
            What "accuracy" means, here and in the model's attributes. With no `class_weight`, the
            last two also try giving the votes of small classes more weight.
        real_rows : bool, default=False
            Whether to keep only training rows, and no averaged or moved points. That is always so
            for rows that cannot be averaged, such as those of a table with categories.""",
    "editing_parameters": """
        n_neighbors : int, default=3
            The number of other rows that vote on each row.
        repeat : bool, default=False
            Whether to edit the rows left again, until none is dropped.""",
    "multiclass": """
        multiclass : {"pairwise", "rest"}, default="pairwise"
            With over two classes, "pairwise" keeps a row that lies near any one other class.
            "rest" treats all other classes as one, which drops far more rows.""",
    "random_state": """
        random_state : int, numpy.random.Generator or RandomState, default=None
            Seeds the random draws. None follows NumPy's global seed.""",
    "sampling_strategy": """
        sampling_strategy : str or list of classes, default="all"
            The classes that may lose rows: "all"; "not minority" or "auto", all but the smallest;
            "majority", the largest; "not majority"; or those listed. The others keep every row.""",
    "learning_parameters": f"""
        max_steps : int, default=None
            A network's most steps before its cool-down. None grows with the root of the rows.
        random_state : int, numpy.random.Generator or RandomState, default=None
            A seed repeats the training on one machine. None follows NumPy's global seed.{_N_JOBS}
        device : {{"auto", "cpu", "cuda", "cuda:N"}}, default=None
            Where to compute. "auto" trains where the rows are. None follows `set_config`.""",
}

_ATTRIBUTES = {
    "column_attributes": _COLUMNS,
    "equipment_attributes": _EQUIPMENT,
    "search_attributes": _SEARCH_ATTRIBUTES,
    "classes_": """
        classes_ : array of shape (classes,)
            The labels, sorted.""",
    "classifier_attributes": f"""
        classes_ : array of shape (classes,)
            The labels, sorted.
        n_samples_fit_ : int
            The number of rows that the model holds.{_SEARCH_ATTRIBUTES}""",
    "output_attributes": """
        classes_ : array of shape (classes,)
            The labels, sorted. With several outputs, a list of such arrays.
        outputs_2d_ : bool
            Whether y had several columns.""",
    "served_attributes": f"""
        ids_ : array of shape (rows,)
            The id of each training row.
        n_samples_fit_ : int
            The number of rows that the model holds.{_SEARCH_ATTRIBUTES}""",
    "tuning_attributes": """
        n_neighbors_ : int
            The k that was chosen.
        weights_ : str or callable
            The weighting that was chosen.
        temperature_ : float or None
            The scale of "softmax" weights. None under any other weighting.
        balance_ : float
            Each vote is divided by this power of its class's relative size: 0, 0.5 or 1.
        cv_scores_ : array of shape (values of k,)
            `cv_scores_[k - 1]` is the leave-one-out score at k, under the chosen weighting.""",
    "prototype_attributes": """
        prototypes_ : array of shape (prototypes, columns)
            The points that vote, with any categories as codes.
        prototype_labels_ : array of shape (prototypes,)
            The class of each.
        sample_indices_ : array of shape (prototypes,) or None
            Their row numbers in X, ascending. None if they are not training rows.""",
    "reducer_attributes": f"""
        sample_indices_ : array of shape (kept,)
            The numbers of the rows kept, ascending.
        n_samples_fit_ : int
            The number of rows before reducing.{_SEARCH_ATTRIBUTES}""",
    "shard_attributes": f"""
        n_samples_fit_ : int
            The number of rows in all the shards.{_COLUMNS}
        device_, engine_ : str
            Where and how the workers search, as a list with commas if they differ.""",
    "learning_attributes": """
        feature_importances_ : array of shape (columns,)
            Each column's share of the distances between rows.
        is_learned_ : bool
            False if learning did not beat the plain distance on held-out rows, which was kept.
        n_steps_ : int
            The training steps taken, by all the networks together.""",
}

_ARGUMENTS = {
    "rows": """
        X : array, sparse matrix or data frame of shape (rows, columns)
            The training rows.""",
    "dense_rows": """
        X : array or data frame of shape (rows, columns)
            The training rows.""",
    "lazy_rows": """
        X : Dask array or data frame of shape (rows, columns)
            The training rows. Each partition becomes a shard, which stays on its worker.
        y : array of shape (rows,)
            The class of each row, by position. It may be in memory, or partitioned in any way.""",
    "labels": """
        y : array of shape (rows,)
            The class of each row, such as a number or a text.""",
    "output_labels": """
        y : array of shape (rows,) or (rows, outputs)
            The class of each row, such as a number or a text; or a column for each output.""",
    "targets": """
        y : array of shape (rows,) or (rows, outputs)
            The numbers to predict.""",
    "unused_labels": """
        y : array of shape (rows,), default=None
            The class of each row. Only `metric="hvdm"` reads it.""",
    "classes": """
        classes : array, default=None
            Classes that are yet to come, so that `predict_proba` has their columns already.""",
    "sample_weight": """
        sample_weight : array of shape (rows,), default=None
            Multiplies each row's vote. Rows of weight zero are left out, and the others keep their
            row numbers.""",
    "scored_sample_weight": """
        sample_weight : array of shape (rows,), default=None
            Multiplies each row's vote, and how much it counts in the score.""",
    "ids": """
        ids : array of shape (rows,), default=None
            A unique integer or text for each row, by which `remove` and other methods know it. None
            numbers the rows in order of arrival.""",
    "groups": """
        groups : array of shape (rows,), default=None
            A name or number for each row, such as its owner, by which `within` can limit a search.
            Either all of a model's rows have groups, or none has.""",
    "judging_groups": """
        groups : array of shape (rows,), default=None
            A name or number for each row's source, such as its patient or video. A row is then
            judged without its whole group.""",
    "queries": """
        X : array, sparse matrix or data frame of shape (queries, columns), or None
            The queries. None asks about each training row, leaving the row itself out.""",
    "optional_queries": """
        X : array, sparse matrix or data frame of shape (queries, columns), default=None
            The queries. None asks about each training row, leaving the row itself out.""",
    "new_queries": """
        X : array, sparse matrix or data frame of shape (queries, columns)
            The queries.""",
    "lazy_queries": """
        X : array or data frame of shape (queries, columns), in Dask or in memory; or None
            The queries. None asks about each training row, leaving the row itself out.
            The answer is a lazy Dask array, unless X is in memory.""",
    "filters": """
        among : array of ids, default=None
            The only training rows that this call may see. None allows all.
        within : group or array of shape (queries,), default=None
            The one group whose rows a query may see: the same for all, or one for each. It needs
            `groups` in `fit`.""",
    "n_neighbors": """
        n_neighbors : int, default=None
            The number of neighbours to find. None is the model's own.""",
    "return_distance": """
        return_distance : bool, default=True
            Whether to return the distances as well as the indices.""",
    "radius": """
        radius : float or array of shape (queries,), default=None
            The greatest distance, for all queries or for each. None is the model's own.""",
    "mode": """
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the graph holds a 1 for each neighbour, or its distance.""",
    "ks": """
        ks : iterable of int
            The values of k, such as `[1, 5, 15]`.""",
    "confidence": """
        confidence : float, default=0.9
            How often the set should hold the true class, over queries like the training rows.""",
    "plane": """
        X : array or data frame of shape (rows, 2)
            The rows to draw. A frame's column names label the axes.
        y : array of shape (rows,)
            The class of each row.""",
    "ax": """
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.""",
    "truth": """
        y : array of shape (queries,)
            The true class of each query.""",
    "score_weights": """
        sample_weight : array of shape (queries,), default=None
            How much each query counts in the score.""",
}

_RESULTS = {
    "self": """
        self : object
            This estimator.""",
    "neighbors": """
        distances : float64 array of shape (queries, n_neighbors)
            The distances, ascending. They are returned only if `return_distance` is True.
        indices : int64 array of shape (queries, n_neighbors)
            The neighbours' row numbers. Of rows at one distance, the lowest comes first.""",
    "graph": """
        graph : CSR matrix of shape (queries, training rows)
            A SciPy matrix on the host, with an entry for each neighbour.""",
    "predictions": """
        y : array of shape (queries,)
            The predicted classes.""",
    "output_predictions": """
        y : array of shape (queries,) or (queries, outputs)
            The predicted classes.""",
    "probabilities": """
        probabilities : array of shape (queries, classes)
            A column for each of `classes_`. Each row adds up to 1.""",
    "output_probabilities": """
        probabilities : array of shape (queries, classes)
            A column for each of `classes_`. With several outputs, a list of such arrays.""",
    "predictions_by_k": """
        y : array of shape (queries, len(ks))
            The predicted classes, with a column for each k.""",
    "probabilities_by_k": """
        probabilities : array of shape (queries, len(ks), classes)
            The shares, in the order of `classes_`. Their argmax is `predict_multi_k`.""",
    "sets": """
        sets : bool array of shape (queries, classes)
            Whether each of `classes_` is in the query's set. A set is empty if no class is likely
            enough, which is common when `confidence` is below the model's accuracy.""",
    "typicality": """
        scores : array of shape (queries,)
            From 0 to 1: the share of training rows whose mean distance to their ten nearest rows is
            at least the query's. The query is counted among them.""",
    "drawn_axes": """
        ax : matplotlib Axes
            The axes that were drawn on.""",
    "accuracy": """
        score : float
            The share of queries predicted right. With `X=None`, the leave-one-out accuracy.""",
}

_ENTRIES = {
    name: cleandoc(text)
    for name, text in (_PARAMETERS | _ATTRIBUTES | _ARGUMENTS | _RESULTS).items()
}


def documented(public: Documented) -> Documented:
    """Fill the shared entries into the docstring of a function, or of a class and its methods."""
    methods = filter(isfunction, vars(public).values()) if isinstance(public, type) else ()
    for each in (public, *methods):
        if each.__doc__ and "$" in each.__doc__:
            each.__doc__ = Template(cleandoc(each.__doc__)).substitute(_ENTRIES)
    return public
