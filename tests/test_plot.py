import numpy as np
import pytest
from matplotlib import pyplot as plt
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from fastbias import (
    ExpertClassifier,
    L1Classifier,
    ParityClassifier,
    ShareEstimate,
    plot,
    score_grid,
)
from fastbias.datasets import make_asymmetric

pytestmark = pytest.mark.filterwarnings("error")
X, y = make_asymmetric(200, 30, 3, random_state=0)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("outside", [False, True])
def test_surface_shows_the_grid_and_the_chosen_cell(outside):
    learner = LogisticRegression(class_weight={0: 1, 1: 5})
    if outside:
        model = make_pipeline(StandardScaler(), ExpertClassifier(learner, guard=False)).fit(X, y)
        expert, head = model[-1], model[-1].estimator_
    else:
        model = ExpertClassifier(make_pipeline(StandardScaler(), learner), guard=False).fit(X, y)
        expert, head = model, model.estimator_[-1]
    grid = score_grid(StandardScaler().fit_transform(X), y, head.coef_, head.intercept_)
    ax = plot.bias_surface(model, X, y)
    np.testing.assert_array_equal(ax.collections[0].get_array(), grid.bias.T)
    star = ax.lines[-1]
    assert star.get_xydata().tolist() == [[expert.alpha_, expert.beta_]]
    assert f"accuracy {model.score(X, y):.1%}" in star.get_label()
    plain = plot.bias_surface(make_pipeline(StandardScaler(), learner).fit(X, y), X, y)
    assert plain.lines[-1].get_xydata().tolist() == star.get_xydata().tolist()


def test_spectrum_shows_the_weights_before_and_after():
    model = ParityClassifier(random_state=0).fit(X, y)
    line, shading = (p.get_data().values for p in plot.influence_spectrum(model).patches[:2])
    for drawn, coef in ((line, model.estimator_.coef_), (shading, model.coef_)):
        np.testing.assert_array_equal(drawn, np.sort(coef[coef > 0])[::-1])


def test_score_bars_fall_on_the_side_that_is_predicted():
    model = L1Classifier(random_state=0).fit(X, y)
    for ax, shown in zip(plot.scores(model, X, y).axes, (model.estimator_, model), strict=True):
        for label, bars in enumerate(patch.get_data() for patch in ax.patches):
            assert bars.values.sum() == np.sum(y == label)
            assert bars.values[bars.edges[1:] > 0].sum() == shown.predict(X)[y == label].sum()
    plain = LogisticRegression().fit(X, y)
    assert len(plot.scores(plain, X, y).axes) == 1
    assert len(plot.scores(plain, X, y, before=model).axes) == 2


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(10, random_state=0),
        FixedThresholdClassifier(GaussianNB(), threshold=0.9),
    ],
)
def test_scores_of_a_model_that_gives_only_probabilities(model):
    model.fit(X[:100, 1:], y[:100])
    ax = plot.scores(model, X[:, 1:], y).axes[0]
    for label, bars in enumerate(patch.get_data() for patch in ax.patches):
        above = bars.edges[1:] > ax.lines[0].get_xdata()[0]
        assert bars.values[above].sum() == model.predict(X[:, 1:])[y == label].sum()


@pytest.mark.parametrize("column", [y, np.zeros(len(y))], ids=["one feature", "no weight"])
def test_tiny_models_and_labels_that_look_like_mathematics(column):
    features, labels = column[:, None], np.array([r"$\bad$", "_$5"])[y]
    model = FrozenEstimator(LogisticRegression().fit(features, labels))
    for figure in (
        plot.bias_surface(model, features, labels).figure,
        plot.influence_spectrum(model).figure,
        plot.scores(model, features, labels),
    ):
        figure.canvas.draw()
        assert figure.axes[0].get_legend().get_texts()


def test_shares_before_and_after():
    truth = np.array(list("aaabb$"))
    ax = plot.shares(truth, list("aabbb$"), before=list("aaaaab"), sample_weight=[1, 1, 1, 2, 2, 1])
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["b", "a", r"\$"]
    assert [bar.get_width() * 8 for bar in ax.patches] == [4, 3, 1]
    assert [(line.get_xdata() * 8).tolist() for line in ax.lines] == [[1, 7, 0], [5, 2, 1]]
    assert ax.lines[0].get_label() == "before: bias 50.0%, accuracy 37.5%"


def test_shares_of_many_classes_keep_the_most_biased():
    truth = np.arange(200)
    ax = plot.shares(truth, np.where(truth == 199, 150, truth))
    assert len(ax.patches) == 50
    assert {"150", "199"} <= {label.get_text() for label in ax.get_yticklabels()}


def test_refusals():
    with pytest.raises(ValueError, match="linear classifier"):
        plot.influence_spectrum(DecisionTreeClassifier().fit(X, y))
    with pytest.raises(ValueError, match="not fitted"):
        plot.bias_surface(ExpertClassifier(), X, y)
    with pytest.raises(ValueError, match="but the model has"):
        plot.scores(LogisticRegression().fit(X, y), X, y + 1)
    assert not plt.get_fignums()


@pytest.mark.parametrize("n_classes", [3, 25])
def test_compositions(n_classes):
    table = np.random.default_rng(0).dirichlet(np.ones(n_classes), size=2)
    classes, samples = np.arange(n_classes), np.array(["$a$", "_b"])
    estimate = ShareEstimate(classes, table, table, table, [True, False], samples=samples)
    ax = plot.compositions(estimate)
    ax.figure.canvas.draw()
    widths = np.reshape([bar.get_width() for bar in ax.patches], (-1, 2))
    assert len(widths) == len(ax.get_legend().texts) == min(n_classes, 20)
    assert widths.sum(axis=0) == pytest.approx([1, 1])
    assert ax.lines[0].get_ydata().tolist() == [1]
