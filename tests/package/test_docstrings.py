"""Every public class, function and method has a complete numpydoc docstring, whose examples run."""

import ast
import doctest
import inspect
import re
from dataclasses import fields, is_dataclass

import pytest
from matplotlib import pyplot
from numpydoc.docscrape import NumpyDocString

import gpuknn
from gpuknn.backend import config


def is_own_method(member):
    """Neither another library's, nor marked as left out of the reference."""
    is_method = inspect.isfunction(member) or inspect.ismethod(member)
    is_own = is_method and member.__module__.startswith("gpuknn")
    return is_own and ":meta private:" not in (member.__doc__ or "")


NAMES = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (gpuknn, gpuknn.plot, gpuknn.distributed)
    for name in module.__all__
}
CLASSES = {name: each for name, each in NAMES.items() if inspect.isclass(each)}
#: Each once, under a class that has it.
METHODS = {
    f"{owner}.{name}": method
    for method, (owner, name) in {
        method: (owner, name)
        for owner, cls in CLASSES.items()
        for name, method in inspect.getmembers(cls, is_own_method)
        if not name.startswith("_")
    }.items()
}
EVERYTHING = NAMES | METHODS
#: scikit-learn's and imbalanced-learn's usual methods, which the class's own example shows.
USUAL = {"fit", "predict", "predict_proba", "score", "transform", "fit_transform", "fit_resample"}
USUAL |= {"get_params", "set_params"}


def over(names):
    return pytest.mark.parametrize("name", list(names))


def parsed(name):
    """It is an error, as every warning is, if a section's title is unknown or badly underlined."""
    return NumpyDocString(inspect.cleandoc(EVERYTHING[name].__doc__))


def entries(name, section):
    """By name, what a section lists. An entry must have a description."""
    listed = parsed(name)[section]
    assert [entry.name or entry.type for entry in listed if not entry.desc] == []
    return {each: entry for entry in listed for each in entry.name.split(", ")}


def parameters_of(public):
    if inspect.isclass(public) and not hasattr(public, "fit"):  # Users make only estimators.
        return {}
    return {
        "**" * (each.kind is each.VAR_KEYWORD) + each.name: each.default
        for each in inspect.signature(public).parameters.values()
        if each.name != "self"
    }


def stated_default(entry):
    stated = re.search(r"default=(.*)$", entry.type)
    return ast.literal_eval(stated[1]) if stated else inspect.Parameter.empty


def attributes_of(cls):
    if is_dataclass(cls) and not hasattr(cls, "fit"):
        return {each.name for each in fields(cls)}
    known = {*dir(cls), *inspect.get_annotations(cls)}
    return {*getattr(cls, "_fields", ()), *filter(re.compile("[a-z].*_").fullmatch, known)}


@over(EVERYTHING)
def test_each_parameter_is_described_with_its_default(name):
    stated = {key: stated_default(entry) for key, entry in entries(name, "Parameters").items()}
    assert stated == parameters_of(EVERYTHING[name])
    assert "$" not in EVERYTHING[name].__doc__, "A shared entry has not been filled in."


@over(CLASSES)
def test_each_attribute_is_described(name):
    assert attributes_of(CLASSES[name]) <= entries(name, "Attributes").keys()


@over([name for name in EVERYTHING if name not in CLASSES])
def test_each_result_is_described(name):
    is_returned = inspect.signature(EVERYTHING[name]).return_annotation is not None
    assert bool(entries(name, "Returns") or entries(name, "Yields")) == is_returned


@over(NAMES)
def test_see_also_leads_to_public_names(name):
    others = [other for listed, _ in parsed(name)["See Also"] for other, _ in listed]
    module = name.rpartition(".")[0]
    assert others
    assert [each for each in others if not {each, f"{module}.{each}"} & NAMES.keys()] == []


@over(EVERYTHING)
def test_there_is_an_example_and_it_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(config, "_defaults", dict(config._defaults))
    pyplot.switch_backend("Agg")
    text = "\n".join(parsed(name)["Examples"])
    # With no names given, an example must import all that it uses, as a reader's copy must.
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    outcome = doctest.DocTestRunner(verbose=False).run(example)
    pyplot.close("all")
    assert outcome.attempted or name.rpartition(".")[2] in USUAL
    assert not outcome.failed
