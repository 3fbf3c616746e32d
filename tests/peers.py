"""scikit-learn's models, under the names that its installed version uses."""

from sklearn.linear_model import LogisticRegression


def logistic_regression(C, **settings):
    """From scikit-learn 1.10, the penalty is set by alpha = 1 / C."""
    if "alpha" in LogisticRegression().get_params():
        return LogisticRegression(alpha=1 / C, **settings)
    return LogisticRegression(C=C, **settings)
