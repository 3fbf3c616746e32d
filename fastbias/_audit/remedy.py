"""What to do about an audit's finding, as data, and the words for it."""

from dataclasses import dataclass

WORDS = {
    "keep": "keep the model as it is",
    "offsets": "move its threshold, choosing the new one on held-out rows",
    "drop_features": "drop the features listed",
    "retrain": "train a DebiasedClassifier instead",
    "more_training_rows": "train it on more rows like these",
    "better_features": "leave its threshold alone, and look for more informative features",
    "accept": "leave its threshold alone, unless the bias matters more to you than accuracy",
    "keep_constraint": "keep the thresholds, since moving them would break the constraint",
    "group_thresholds": "see each group's rates, and consider a threshold for each group",
    "check_labels": "check that the labels are coded as in training, and match the rows",
    "more_rows": "audit more rows",
    "held_out_rows": "if it was trained on them, audit it on held-out rows or with cv=5",
}


@dataclass(frozen=True)
class Remedy:
    """What an audit advises.

    Attributes
    ----------
    action : str
        What to do, such as `"keep"`, `"offsets"` or `"retrain"`.
    accuracy : float or None
        The accuracy to expect without the excess bias, where it was measured.
    """

    action: str
    accuracy: float | None = None

    def __str__(self) -> str:
        return WORDS[self.action]
