"""Amplification by sex on Adult, before and after offsets, for docs/results/groups.md."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import StandardScaler

import fastbias as fb
from benchmarks.timing import markdown

REMEDIES = {
    "common offsets": (False, {}),
    "offsets by group": (True, {}),
    "common offsets, no budget": (False, {"max_accuracy_loss": None}),
    "offsets by group, no budget": (True, {"max_accuracy_loss": None}),
}


def table(data, label, hidden):
    X = pd.get_dummies(data.drop(columns=[label, "split", "fnlwgt", *hidden]))
    X, y, sex = StandardScaler().fit_transform(X), data[label].to_numpy(), data["sex"].to_numpy()
    train, test = (data["split"].to_numpy() == part for part in ("train", "test"))
    model = LogisticRegression(max_iter=500)
    held_out = cross_val_predict(model, X[train], y[train], method="decision_function")
    scores = model.fit(X[train], y[train]).decision_function(X[test])

    def figures(predicted):
        found = fb.fairness.amplification(
            y[test], predicted, sensitive_features=sex[test], reference=(y[train], sex[train])
        )
        return {
            "bias": f"{100 * abs(fb.bias_amplification(y[test], predicted)):.1f}",
            "group to class": f"{found.group_to_class:.4f}",
            "accuracy": f"{100 * np.mean(predicted == y[test]):.1f}",
        }

    rows = {"as trained": figures(model.predict(X[test]))}
    for name, (by_group, options) in REMEDIES.items():
        seen, new = (sex[part] if by_group else None for part in (train, test))
        offsets = fb.fit_offsets(held_out, y[train], sensitive_features=seen, **options)
        rows[name] = figures(offsets.predict(scores, new))
    return markdown(rows)


if __name__ == "__main__":
    adult = pd.read_csv(Path(os.environ["FASTBIAS_DATA"]) / "adult.csv.gz")
    adult = adult[~adult["occupation"].isin(["?", "Armed-Forces"])]
    for label, hidden in ("occupation", ["sex"]), ("occupation", []), ("income", ["sex"]):
        print(f"\n{label}, without {hidden}\n\n{table(adult, label, hidden)}")
