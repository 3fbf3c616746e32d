import pytest

from fastbias.model_selection import _permutation, _search, _validation


@pytest.fixture
def on_engine(monkeypatch):
    """Fail where a study would be left to scikit-learn, whose results would agree by themselves."""
    for module in _permutation, _search, _validation:
        monkeypatch.setattr(module, "ours_or_theirs", lambda X, y, ours, theirs: ours())
