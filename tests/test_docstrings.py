"""Every public object has a numpydoc docstring with its parameters and an example. pytest runs those as doctests."""

import doctest
import inspect
from importlib import import_module

import pytest
from numpydoc.docscrape import NumpyDocString

PACKAGES = ["lablag", "lablag.models", "lablag.selection", "lablag.information", "lablag.plants"]
EXPORTS = [(package, name) for package in PACKAGES for name in import_module(package).__all__]


def parameters(thing):
    if inspect.isclass(thing) and issubclass(thing, Exception) and "__init__" not in vars(thing):
        return set()
    return set(inspect.signature(thing).parameters)


def names_in(section):
    return {name.strip(" *\\") for entry in section for name in entry.name.split(",")}


def examples(docstring):
    return "".join(one.source for one in doctest.DocTestParser().get_examples("\n".join(docstring["Examples"])))


@pytest.mark.parametrize(("package", "name"), EXPORTS)
def test_a_public_object_is_documented(package, name):
    module = import_module(package)
    thing = getattr(module, name)
    if not callable(thing):  # plain data has no docstring of its own, so its package's shows it
        assert name in examples(NumpyDocString(inspect.getdoc(module)))
        return
    docstring = NumpyDocString(inspect.cleandoc(thing.__doc__ or ""))
    assert docstring["Summary"], "It has no summary."
    described = names_in(docstring["Parameters"] + docstring["Other Parameters"])
    if inspect.isclass(thing):  # the fields of a result are its attributes
        described |= names_in(docstring["Attributes"])
    assert parameters(thing) - described == set(), "These parameters are not described."
    assert examples(docstring), "It has no example."
