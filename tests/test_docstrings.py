"""Every public name has a full numpydoc docstring, and a public result shows nothing that is not documented."""

import dataclasses
import inspect
from functools import cached_property

import pytest
from numpydoc.docscrape import NumpyDocString

import demur


def public_names():
    for name in demur.__all__:
        thing = getattr(demur, name)
        if inspect.ismodule(thing):
            yield from ((f"{name}.{inner}", getattr(thing, inner)) for inner in thing.__all__)
        else:
            yield name, thing


PUBLIC = dict(public_names())
CLASSES = {name: thing for name, thing in PUBLIC.items() if inspect.isclass(thing)}


def own_members(cls):
    """The public members that demur defines, and not those that scikit-learn adds."""
    bases = [base for base in cls.__mro__ if base.__module__.startswith("demur")]
    names = {name for base in bases for name in vars(base) if not name.startswith("_")}
    names -= {field.name for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    return {name: getattr(cls, name) for name in sorted(names) if not name.endswith("_request")}


def parsed(thing):
    return NumpyDocString(inspect.getdoc(thing) or "")


def described(doc, *sections):
    """The names that these sections give both a type and a description."""
    entries = [entry for section in sections for entry in doc[section] if entry.type and entry.desc]
    return {name.strip().lstrip("\\*") for entry in entries for name in entry.name.split(",")}


MEMBERS = {f"{name}.{own}": member for name, cls in CLASSES.items() for own, member in own_members(cls).items()}
FUNCTIONS = {name: thing for name, thing in (PUBLIC | MEMBERS).items() if inspect.isroutine(thing)}
FUNCTIONS = {name: thing for name, thing in FUNCTIONS.items() if not isinstance(thing, cached_property)}


@pytest.mark.parametrize("name", [*PUBLIC, *MEMBERS])
def test_it_has_a_summary(name):
    thing = (PUBLIC | MEMBERS)[name]
    assert callable(thing) or isinstance(thing, property | cached_property), "a bare class attribute is public"
    assert "".join(parsed(thing)["Summary"]).strip()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_describes_its_parameters_and_result(name):
    signature, doc = inspect.signature(FUNCTIONS[name]), parsed(FUNCTIONS[name])
    assert described(doc, "Parameters", "Other Parameters") == set(signature.parameters) - {"self"}
    assert bool(doc["Returns"]) == (signature.return_annotation is not None)


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_describes_its_parameters_or_fields(name):
    cls = CLASSES[name]
    if dataclasses.is_dataclass(cls):
        wanted = {field.name for field in dataclasses.fields(cls)}
    else:
        wanted = set(cls._get_param_names()) if hasattr(cls, "get_params") else set()
    assert {one for one in wanted if not one.startswith("_")} <= described(parsed(cls), "Parameters", "Attributes")


@pytest.mark.parametrize("name", [name for name, cls in CLASSES.items() if parsed(cls)["Parameters"]])
def test_the_signature_of_a_class_shows_its_parameters(name):
    cls = CLASSES[name]
    assert described(parsed(cls), "Parameters") <= set(inspect.signature(cls).parameters)


@pytest.mark.parametrize("name", PUBLIC)
def test_it_has_an_example(name):
    assert ">>>" in "".join(parsed(PUBLIC[name])["Examples"])


def test_the_search_reaches_functions_methods_and_submodules():
    assert {"evaluate", "metrics.f1_score", "NoiseModel.from_flip_rates", "CheckPlan.resolve"} <= set(FUNCTIONS)
