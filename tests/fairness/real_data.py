"""COMPAS and Adult as labels, scores, a cut-off and group columns."""

import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale


def compas(data_file):
    data = pd.read_csv(data_file("compas_two_years.csv"), keep_default_na=False, na_values=[""])
    return data["two_year_recid"], data["decile_score"], 5, data[["race", "sex"]]


def adult(data_file):
    data = pd.read_csv(data_file("adult.csv.gz"))
    X = scale(data[["age", "education_num", "capital_gain", "hours_per_week"]])
    y = data["income"].str.startswith(">").astype(int)
    scores = LogisticRegression().fit(X, y).predict_proba(X)[:, 1]
    return y, pd.Series(scores), 0.5, data[["race", "sex"]]
