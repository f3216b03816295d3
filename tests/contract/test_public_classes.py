"""The public classes present themselves as members of `pykmeans`."""

import doctest
import pickle

import pytest
from public_calls import ESTIMATORS

import pykmeans

PUBLIC_MEMBERS = {name: getattr(pykmeans, name) for name in pykmeans.__all__}


@pytest.mark.parametrize("name", [*ESTIMATORS, "Report"])
def test_pickle_names_the_package_and_not_the_defining_module(name):
    assert pickle.dumps(PUBLIC_MEMBERS[name], 0).startswith(f"cpykmeans\n{name}\n".encode())


@pytest.mark.parametrize("name", ESTIMATORS)
def test_docstring_examples_give_their_stated_output(name):
    """`--doctest-modules` skips a class whose `__module__` is not the module that defines it."""
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(PUBLIC_MEMBERS[name], name, False, PUBLIC_MEMBERS):
        runner.run(test)
    failed_count, attempted_count = runner.summarize()
    assert failed_count == 0
    assert attempted_count > 0
