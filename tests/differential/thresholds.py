"""The sizes at which gpuknn changes its route, lowered so that small cases take every route.

A threshold is "place name": a module or package of gpuknn, and then a constant, or a number that
is written into a comparison. It is crossed once the lowering has changed how a comparison ends.
"""

import ast
import operator
from functools import cache
from importlib import import_module
from inspect import isclass
from itertools import chain
from pathlib import Path

import numpy as np

import gpuknn

#: The planner's shares of a search's time, and the copies in scratch space, rise instead.
LOWERED = {
    "backend HOST_BLOCK_BYTES": 2000,
    "backend.ops 32768": 3,
    "distributed _BLOCK_BYTES": 600,
    "distributed _LEAST_BLOCK_ROWS": 4,
    "distributed _MERGE_WIDTH": 2,
    "estimators.common.graphs 2147483648": 20,
    "estimators _COUNTED_RANGE": 3,
    "estimators _ALWAYS_TUNED_ROWS": 4,
    "estimators _FAIR_SAMPLE": 2,
    "reduction _BLOCK_ROWS": 12,
    "reduction _MAX_ENTRIES": 20,
    "reduction _SPARE_ENTRIES": 1,
    "reduction _PLACES": 3,
    "reduction _LEAST_BATCH": 8,
    "search.planning.pca _THREAD_PRODUCTS": 2000,
    "search.queries.by_class _TERMS_PER_SEARCH": 1500,
    "search.queries.counts _DIRECT_QUERIES": 3,
    "search.queries.counts _HOST_QUERIES": 3,
    "search.queries.counts _PRUNED_QUERIES": 3,
    "search.engines.cpu _BLOCK_QUERIES": 10,
    "search.engines.cpu _BLOCK_STEPS": 2000.0,
    "search.engines.cpu _CACHED_BYTES": 2000,
    "search.engines.cpu _FEWEST_COLUMNS": 32,  # one vector, which the kernel needs
    "search.engines.cpu _LEAF_BYTES": 4000,
    "search.engines.cpu _LONG_NS": 2e4,
    "search.engines.cpu _LONGEST_INSERTION": 6,
    "search.engines.cpu _MIN_PARTITION_PART": 8,
    "search.engines.cpu _MIN_THREAD_NS": 3000.0,
    "search.engines.cpu _MIN_THREAD_ROWS": 20,
    "search.engines.cpu _MOST_COLUMNS": 45,
    "search.engines.cpu _MOST_PROJECTED_COLUMNS": 4,
    "search.engines.cpu _REFINED_AT_ONCE": 8,
    "search.engines.cpu _SECTION_QUERIES": 4,
    "search.engines.cpu _SHORT_ROW_BYTES": 16,
    "search.engines.cpu _TILE_BYTES": 500,
    "search.engines.brute _BLOCK_QUERIES": 3,
    "search.engines.brute _FIRST_PAIRS": 40,
    "backend.duplicates _MANY_QUERIES": 8,
    "backend.duplicates _MIN_SHARE_ROWS": 30,
    "search.screening.transform _CENTRING_ROWS": 20,
    "search.index _QUERIES_PER_PREPARATION": 2,
    "search.index _FEW_VALUES": 200,
    "search.indexes.edited _FEW_ROWS": 3,
    "backend _MOST_TOMBSTONES": 5,
    "estimators _MOST_RECENT_IDS": 5,
    "search.index _COPIES_IN_SCRATCH": 10**6,
    "metrics _BLOCK_VALUES": 200,
    "metrics _FLOAT32_COLUMNS": 4,
    "search.queries.pairwise _HOST_TILE": (3, 16),
    "search.planning.segments 1000000": 8,
    "backend.duplicates _SAMPLE_COLUMNS": 4,
    "search.planning.segments _ROWS_WORTH_DEDUPLICATING": 32,
    "search.engines.choose _BRUTE_FORCE_TERMS": 500,
    "search.planning.segments _MAX_SEGMENT_ROWS": 25,
    "search.planning.planner 2000000.0": 1e4,
    "search.planning.planner _INTEGERS_SAMPLE": 60,
    "search.planning.planner _MAX_SAMPLE": 62,
    "search.planning.planner _AXES_SHARE": 500.0,
    "search.planning.planner _MOST_PLANNING": 1e9,
    "search.planning.planner _MIN_ROWS": 64,  # The planner takes 32 rows of each sample as probes.
    "search.engines.portable _HOST_TILE": (4, 64),
    "search.engines.portable _LEAF_ROWS": 32,
    "search.queries.radius _FEWEST_PLACES": 3,
    "search.queries.radius _FIRST_PLACES": 4,
    "search.queries.radius _HOST_PLACES": 40,
    "search.queries.radius _MANY_QUERIES": 5,
    "search.queries.radius _PILOT_QUERIES": 2,
    "inputs.matrices _FEW_VALUES": 40,
    "inputs.matrices _WORTH_NARROWING": 20,
    "search.queries.scans 16777216": 20,
    "search.queries.scans _COLUMNS_WORTH_KEEPING": 4,
    "search.queries.scans _FEW_CLASSES": 3,
    "estimators.selection.shrinking _LEAST_CLUSTERED": 8,
    "estimators.selection.shrinking _MOST_IN_FOLD": 4,
    "voting.electorate _LEAST_PILOT": 2,
    "voting.electorate _MOST_PILOT": 3,
    "voting.electorate _QUERIES_PER_PILOT": 2,
    "voting.entries _FEW_ROWS": 4,
    "voting.leaders 32": 8,
    "voting.neighborhoods _SHORT_LIST": 3,
    "voting.polling _FEW_VOTES": 20,
    "voting.polling _LONG_TIE": 1,
    "voting.running LARGEST_K": 2,
    "voting.tuning _SAMPLE_NEIGHBORS": 40,
    "voting.tuning _SAMPLE_ROWS": 8,
    "voting.vote 128": 3,
    "voting.vote _FEW_VOTES": 6,
    "voting.vote _MANY_QUERIES": 4,
}

#: The other large numbers that gpuknn compares with, by the reason why they stay as they are.
NOT_LOWERED = {
    "The cases have sizes on both sides of it. Most are compiled into a kernel.": [
        "search.engines.cpu FETCHED_BYTES", "search.engines.cpu FEW", "search.engines.cpu _CROWDED",
        "search.engines.cpu PANEL_ROWS", "search.engines.cpu SHORT_LIST",
        "search.engines.cpu _STRETCH", "search.engines.cpu TILE_ROWS", "search SPREAD_SAMPLE",
        "search.planning.planner 32", "search.planning.planner 64",
        "search.planning.planner _MIN_SAMPLE", "estimators.selection.shrinking _ENOUGH_JUDGED",
    ],
    "It limits values, and no size.": [
        "search LARGEST_COORDINATE", "search LONGEST_DISTANCE", "search ROOMY_CODE_RANGE",
        "search _LONGEST_VECTOR", "search.engines.cpu NO_SCORE", "search.engines.cpu _HIGHEST",
        "search.screening.transform 40", "search OUTLYING", "search.planning.segments 128",
    ],
    "It prices an engine or a plan, and the cases draw those at random.": [
        "search.planning.planner _HIGH_RANK",
        "search WORTH_LOADING_NS", "search.planning.planner _AXES_IN_A_STAGE",
        "search.planning.planner _LONG_SEARCH_NS", "search.planning.planner _PAIRS_IN_A_VECTOR",
    ],
    "Beyond it, a request is refused or capped.": [
        "reduction _RANK_SAMPLE", "estimators.selection.shrinking _MOST_DROP_ROWS",
        "backend MAX_THREADS", "backend MIN_MEMORY", "estimators MAX_RESULTS",
        "reduction MAX_RESULTS", "search MAX_RESULTS", "voting.adaptive LARGEST_K",
    ],
    "Only a prepared model that changes meets it, as in test_service.py.": [
        "search.indexes.edited STEADY_QUERIES",
    ],
    "Only table models and the learned distance meet it, and the cases fit neither.": [
        "estimators.learned _ROWS_TO_CHOOSE_BY", "estimators.learned MOST_JUDGED",
        "inputs.coded MOST_CATEGORIES", "inputs.encoder _BLOCK_CELLS", "learning MOST_CATEGORIES",
        "learning _BINS_IN_ALL",
        "learning _MOST_TABLE_BYTES",
        "learning _MANY_COLUMNS", "learning _MOST_VALIDATION_ROWS",
        "learning _THREADED_COLUMNS", "learning _ENSEMBLE_ROWS",
        "learning _DROPOUT_ROWS", "learning _MOST_WEIGHTS", "learning _NARROW_FEATURES",
    ],
    "The tuned cases have too few rows to meet it, and test_tuned.py has enough.": [
        "estimators _FEWEST_DISTINCT",
    ],
    "The cases have too few classes to meet it, so test_chains.py lowers it.": [
        "reduction _MANY_CLASSES",
    ],
    "Only a GPU meets it.": ["backend CHUNK_BYTES", "search _DEVICE_QUERIES"],
}  # fmt: skip

#: Work is cut by these in a kernel, or lists are, where no comparison can be watched. Small cases
#: seldom cross the last, whose route `service.planned_search` takes as shipped.
_UNWATCHED = {
    "search.engines.cpu _BLOCK_STEPS", "search.engines.cpu _TILE_BYTES", "reduction _SPARE_ENTRIES",
    "search.planning.planner _AXES_SHARE",
}  # fmt: skip

_ROOT = Path(gpuknn.__file__).parent
# These read files, draw, or need a GPU, and so are beyond the cases.
_OUT_OF_REACH = ("cli", "plot", "search.engines.cuda", "storage", "tables")
# The cases cross smaller numbers as they are.
_LARGE = 16
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_crossed = set()


class _Watched:
    """A lowered threshold, or a multiple of one, that knows what it would be as `shipped`."""

    def __reduce__(self):
        return _watched, (self.plain, self.shipped, self.key)

    def __array_ufunc__(self, ufunc, method, *operands, **options):
        result = getattr(ufunc, method)(*map(_plain, operands), **options)
        if ufunc.__name__.startswith(("less", "greater")):
            shipped = (self.shipped if each is self else _plain(each) for each in operands)
            self.note(result, ufunc(*shipped))
        return result

    def note(self, outcome, as_shipped):
        if np.any(outcome != as_shipped):
            _crossed.add(self.key)


def _watch(name, function):
    def method(self, other):
        if not isinstance(other, int | float):
            return NotImplemented
        result, as_shipped = (function(each, _plain(other)) for each in (self.plain, self.shipped))
        if isinstance(result, bool | np.bool):
            self.note(result, as_shipped)
            if isinstance(other, _Watched):
                other.note(result, function(self.plain, other.shipped))
        elif name in ("rfloordiv", "rtruediv"):  # To divide a size by it is to compare the two.
            self.note(abs(result) > 1, abs(as_shipped) > 1)
        return _watched(result, as_shipped, self.key) if type(result) in _WATCHED_TYPES else result

    setattr(_Watched, f"__{name}__", method)


for _name in ("lt", "le", "gt", "ge", "add", "sub", "mul", "floordiv"):
    _watch(_name, getattr(operator, _name))
_watch("rmul", operator.mul)
_watch("rfloordiv", lambda divisor, size: size // (divisor or 1))
_watch("rtruediv", lambda divisor, size: size / divisor)
_WATCHED_TYPES = {kind: type("Watched", (_Watched, kind), {}) for kind in (int, float)}


def _watched(number, shipped, key):
    if isinstance(number, tuple):
        return tuple(_watched(*pair, key) for pair in zip(number, shipped, strict=True))
    watched = _WATCHED_TYPES[type(number)](number)
    watched.plain, watched.shipped, watched.key = number, shipped, key
    return watched


def _plain(number):
    if isinstance(number, tuple):
        return tuple(map(_plain, number))
    return number.plain if isinstance(number, _Watched) else number


def _is_within(module, place):
    return f"{module}.".startswith(f"{place}.")


def _written_number(node):
    if all(isinstance(each, ast.Constant | ast.BinOp | ast.operator) for each in ast.walk(node)):
        return eval(ast.unparse(node))
    return None


def _limits(tree):
    """The name or the value of whatever a size is compared with, capped at or cut into."""
    for node in ast.walk(tree):
        operands = []
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], _ORDERINGS):
            operands = [node.left, *node.comparators]
            yield from filter(None, map(_written_number, operands))
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("min", "max", "spans"):
            operands = node.args
        for each in (each for operand in operands for each in ast.walk(operand)):
            name = getattr(each, "id", getattr(each, "attr", ""))
            if name.isupper():
                yield name


@cache
def _modules():
    """Each module within reach, by its name in gpuknn, with its syntax tree."""
    found = {}
    for path in sorted(_ROOT.rglob("[!_]*.py")):
        name = ".".join(path.relative_to(_ROOT).with_suffix("").parts)
        if not any(_is_within(name, place) for place in _OUT_OF_REACH):
            found[name] = import_module(f"gpuknn.{name}"), ast.parse(path.read_text("utf-8"))
    return found


def _owners(module):
    classes = filter(isclass, vars(module).values())
    return [module, *(each for each in classes if each.__module__ == module.__name__)]


def unlisted():
    """The large numbers that gpuknn compares sizes with, and that neither table has."""
    listed = [key.split() for key in chain(LOWERED, *NOT_LOWERED.values())]
    missing = set()
    for name, (module, tree) in _modules().items():
        constants = {key: value for each in _owners(module) for key, value in vars(each).items()}
        for limit in set(_limits(tree)):
            value = constants.get(limit, limit)
            is_listed = any(_is_within(name, at) and str(limit) == it for at, it in listed)
            is_large = isinstance(value, int | float) and _LARGE < value < 2**60
            # A constant that is named for its unit converts a size, and limits none.
            if is_large and not is_listed and "_PER_" not in str(limit):
                missing.add(f"{name} {limit}")
    return sorted(missing)


@cache
def _changes(key):
    """(owner, attribute, new value) for each place that holds the threshold `key`."""
    (place, name), low, changes = key.split(), LOWERED[key], []
    for module, tree in (each for at, each in _modules().items() if _is_within(at, place)):
        if not name[0].isdigit():
            for owner in (each for each in _owners(module) if name in vars(each)):
                changes.append((owner, name, _watched(low, getattr(owner, name), key)))
            continue
        functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
        users = {each.name for each in functions if name in map(str, _limits(each))}
        for owner in _owners(module):
            for function in (vars(owner)[user] for user in users & vars(owner).keys()):
                function = getattr(function, "__func__", function)
                code = function.__code__
                constants = tuple(
                    _watched(low, each, key) if repr(each) == name else each
                    for each in code.co_consts
                )
                changes.append((function, "__code__", code.replace(co_consts=constants)))
    return changes


def lower(keys, stack, is_watched=True):
    """Lower these thresholds until `stack` closes."""
    for owner, attribute, value in [change for key in keys for change in _changes(key)]:
        stack.callback(setattr, owner, attribute, getattr(owner, attribute))
        setattr(owner, attribute, value if is_watched else _plain(value))


def absent():
    """The thresholds in `LOWERED` that gpuknn no longer has."""
    return [key for key in LOWERED if not _changes(key)]


def forget_crossings():
    _crossed.clear()


def never_crossed():
    return sorted(LOWERED.keys() - _crossed - _UNWATCHED)
