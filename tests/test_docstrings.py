"""Every public name has a numpydoc docstring, stands in the reference, and its examples run."""

import doctest
import inspect
from importlib import import_module
from pathlib import Path

import pytest

import fastbias as fb

MODULES = ["fastbias", *(f"fastbias.{name}" for name in fb._LAZY if name != "cuda")]
REFERENCE = (Path(__file__).parent.parent / "docs/reference.md").read_text(encoding="utf-8")


def public(module_name):
    """Yield each public class and function of a module, and the methods that we wrote."""
    module = import_module(module_name)
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.isclass(value) or inspect.isfunction(value):
            yield name, value
        for method, function in inspect.getmembers(value, inspect.isfunction):
            ours = inspect.isclass(value) and function.__module__.startswith("fastbias")
            if ours and not method.startswith("_"):
                yield f"{name}.{method}", function


@pytest.mark.parametrize("module", MODULES)
def test_docstrings_follow_the_signatures(module):
    from numpydoc.docscrape import NumpyDocString

    faults = []
    for name, value in public(module):
        text = NumpyDocString(inspect.getdoc(value) or "")
        is_result = inspect.isclass(value) and (
            issubclass(value, dict) or (text["Attributes"] and not text["Parameters"])
        )
        expected = set() if is_result else set(inspect.signature(value).parameters) - {"self"}
        found = {n.strip(" *") for entry in text["Parameters"] for n in entry.name.split(",")}
        # A short method may name its arguments in prose. SGD leaves most to scikit-learn's page.
        if ("." in name and not name.endswith("fit")) or value is fb.SGDClassifier:
            expected &= found
        if not any(text["Summary"]) or found != expected:
            faults.append(f"{name}: {sorted(found ^ expected)}")
        elif "." not in name and inspect.isfunction(value) and not text["Returns"]:
            faults.append(f"{name}: no Returns")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("module", MODULES)
def test_source_links_work(module):
    for name, value in public(module):
        if "." not in name:
            assert f" {name}" in inspect.getsource(value)


@pytest.mark.parametrize("module", MODULES)
def test_examples_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for name, value in public(module):
        runner.run(doctest.DocTestParser().get_doctest(value.__doc__ or "", {}, name, None, 0))
    assert not runner.failures


@pytest.mark.parametrize("module", MODULES)
def test_the_reference_lists_every_name(module):
    prefix = module.removeprefix("fastbias").lstrip(".")
    names = {f"{prefix}.{name}".lstrip(".") for name in import_module(module).__all__}
    assert not names - set(REFERENCE.replace("`", " ").split())
