import pytest

from .problems import SHAPES, counts


@pytest.fixture(params=[(shape, k) for shape in SHAPES for k in (2, 4)], ids=str)
def data(request):
    shape, n_classes = request.param
    return counts(*SHAPES[shape], n_classes)
