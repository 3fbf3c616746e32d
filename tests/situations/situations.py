"""The situations that users are in. A new one is one line of SITUATIONS."""

# ruff: noqa: E501

from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, log_expit
from sklearn.model_selection import KFold

from fastbias import ExpertClassifier, SGDClassifier

from .world import TEST_ROWS, Blind, NoBaseScore, Situation, Unsteady, Votes, delimited

_FOLDERS = []  # which are removed at exit, since a lazy frame reads its own at any time


def from_one(n_classes):
    return np.arange(1, n_classes + 1)


def words(n_classes):
    return ["cat", "dog", "wild_cat", "bird", "ant"][:n_classes]


def without(code):
    return lambda codes: np.flatnonzero(codes != code)


def one_row_of(*rare):
    def pick(codes):
        firsts = [np.argmax(codes == code) for code in rare]
        return np.union1d(np.flatnonzero(~np.isin(codes, rare)), firsts)

    return pick


def by_class(codes):
    return np.argsort(codes, kind="stable")


def frame(library, columns):
    module = import_module(library)
    return module.table(columns) if library == "pyarrow" else module.DataFrame(columns)


def rows_in(library):
    return lambda X: frame(library, {f"x{j}": column for j, column in enumerate(X.T)})


def named(pattern, library="pandas", spell=str):
    """Name each column of scores after its class, and put the first one last."""

    def as_scores(scores, classes):
        order = np.roll(np.arange(len(classes)), -1)
        return frame(library, {pattern.format(spell(classes[j])): scores[:, j] for j in order})

    return as_scores


def with_dates(library):
    def as_X(X):
        days = np.datetime64("2020-01-01", "ms") + np.arange(len(X)) * np.timedelta64(1, "D")
        return frame(library, {"day": days} | {f"x{j}": X[:, j] for j in range(1, X.shape[1])})

    return as_X


def cells(X):
    """Return an AnnData. That of the test rows has its genes in another order."""
    names = {"x": [f"x{j}" for j in range(X.shape[1])]}
    data = import_module("anndata").AnnData(X, var=pd.DataFrame(names).set_index("x"))
    return data[:, ::-1].copy() if len(X) == TEST_ROWS else data


def tensor(values, *_, dtype="float32"):
    torch = import_module("torch")
    return torch.tensor(values).to(getattr(torch, dtype)).requires_grad_()


def lazy(values):
    """Return a Dask array that does not know its own length."""
    array = import_module("dask.array").from_array(values, chunks=100)
    return array[array == array]


def new_folder():
    _FOLDERS.append(TemporaryDirectory())
    return Path(_FOLDERS[-1].name)


def mapped_bytes(X):
    path = new_folder() / "X.npy"
    np.save(path, np.int8(X))
    return np.load(path, mmap_mode="r")


def as_pillow_has_them(X):
    """Return booleans whose True is the byte 255."""
    return np.uint8(255 * X).view(bool)


def in_chunks(X):
    return import_module("dask.array").from_array(X, (400, 30))


def dask_frame(X):
    return import_module("dask.dataframe").from_pandas(rows_in("pandas")(X), npartitions=6)


def columns_of_parquet(X):
    """Dask joins the files of a few columns into fewer partitions than it first reports."""
    frames = import_module("dask.dataframe")
    folder = new_folder()
    frames.from_pandas(rows_in("pandas")(np.tile(X, 4)), npartitions=6).to_parquet(folder)
    return frames.read_parquet(folder)[[f"x{j}" for j in range(X.shape[1])]]


def sampled_in_part(X):
    whole = dask_frame(X)
    last = whole.partitions[-1:].map_partitions(pd.DataFrame.sample, frac=1)
    return import_module("dask.dataframe").concat([whole.partitions[:-1], last])


def with_coordinates(values):
    array = import_module("xarray").DataArray(values)
    return array.assign_coords(dim_0=np.arange(len(values)))


def with_a_stored_index(X):
    shuffled = rows_in("pandas")(X).set_axis(np.random.default_rng(0).permutation(len(X)) * 1000)
    return import_module("pyarrow").Table.from_pandas(shuffled)


def with_another_index(labels):
    return pd.Series(labels, index=np.arange(len(labels))[::-1])


def string_dtype(labels):
    if not hasattr(np.dtypes, "StringDType"):  # before NumPy 2
        return labels
    return labels.astype(np.dtypes.StringDType())


def string_view(labels):
    pyarrow = import_module("pyarrow")
    return pyarrow.chunked_array([labels.tolist()], pyarrow.string_view())


def arrow_with_gap(labels):
    column = import_module("pyarrow").chunked_array([[None, *labels[1:].tolist()]])
    return column.dictionary_encode()


def weights_with_another_index(case):
    return {"sample_weight": with_another_index(weights(case)["sample_weight"])}


def with_ignored_rows(labels):
    return np.where(np.arange(len(labels)) % 7, labels, -100)


def with_a_wild_cell(X):
    X = X.copy()
    X[0] = np.where(np.arange(X.shape[1]) < 20, 999_999_999, X[0])
    return X


def wide_with_a_timestamp(X):
    return np.column_stack([np.tile(X, 20), 1.7e9 + np.arange(len(X))])


def as_genotypes(X):
    return np.digitize(X @ np.random.default_rng(0).normal(size=(X.shape[1], 800)), [0, 6]) * 1.0


def with_column(header, cell):
    return lambda rows: delimited((*row, cell(i) if i else header) for i, row in enumerate(rows))


def grouped_by_spaces(rows):
    def cell(value):
        if not isinstance(value, float):
            return value
        return f"{value:,}".replace(",", " ").replace(".", ",")

    return delimited((map(cell, row) for row in rows), ";")


def as_savetxt_does(rows):
    return "# " + delimited((["nan" if cell == "" else cell for cell in row] for row in rows), " ")


def concatenated(reorder):
    """Return what `cat` makes of two parts, each with a byte order mark and a header."""

    def text(rows):
        parts = rows[:100], map(reorder, rows[:1] + rows[100:])
        return "".join("\ufeff" + delimited(part) for part in parts)

    return text


def weights(case):
    return {"sample_weight": case.random.uniform(0.5, 2, len(case.labels))}


def pairs_of_rows(case):
    return {"groups": np.arange(len(case.labels)) // 2}


def first_class_in_one_group(case):
    is_first = case.labels == case.classes[0]
    return {"groups": np.where(is_first, -1, np.arange(len(case.labels)))}


def three_groups_a_class(case):
    return {"groups": 3 * case.labels + case.random.integers(3, size=len(case.labels))}


def given(**options):
    return lambda case: options


PROBABLE = {"output": "probabilities"}
BACKWARDS = {"backwards": True}
NOT_THE_SCORES = "do not reproduce|threshold is unknown"

# fmt: off
SITUATIONS = {
    "two classes": Situation(n_classes=2),
    "three classes": Situation(),
    "200 classes": Situation(n_classes=200, n_rows=3000, distance=6, lean=14),
    "no bias, two classes": Situation(n_classes=2, lean=0),
    "no bias, ten classes": Situation(n_classes=10, n_rows=200, distance=8, lean=0),
    "no bias, 100 classes": Situation(n_classes=100, n_rows=1000, distance=8, lean=0),
    "classes far apart": Situation(n_classes=2, n_rows=200, distance=8, lean=30),

    "labels from 1": Situation(labels=from_one),
    "labels -1 and 1": Situation(n_classes=2, labels=lambda n: [-1, 1]),
    "boolean labels": Situation(n_classes=2, labels=lambda n: [False, True]),
    "text labels": Situation(labels=words),
    "two text labels": Situation(n_classes=2, labels=words),
    "labels in StringDType": Situation(labels=words, as_y=string_dtype),
    "labels in a pandas category": Situation(labels=words, as_y=lambda y: pd.Series(y, dtype="category")),
    "labels in Polars": Situation(labels=words, as_y=lambda y: frame("polars", {"y": y})["y"]),
    "labels in Arrow": Situation(labels=words, as_y=lambda y: frame("pyarrow", {"y": y})["y"]),
    "labels in Arrow's string_view": Situation(labels=words, as_y=string_view),
    "labels in Dask": Situation(n_classes=2, as_y=lazy),
    "a gap in an Arrow category": Situation("y", labels=words, n_classes=2, as_y=arrow_with_gap, refusal="missing"),
    "a masked label": Situation("y", n_classes=2, as_y=lambda y: np.ma.masked_array(y, np.arange(len(y)) == 5), refusal="missing"),
    "unsorted classes": Situation("model", labels=words, model=BACKWARDS),
    "two unsorted classes": Situation("model", n_classes=2, labels=words, model=BACKWARDS),
    "unsorted classes, by probabilities": Situation("model", model=BACKWARDS | PROBABLE),

    "probabilities": Situation(n_classes=5, model=PROBABLE),
    "probabilities of two classes": Situation(n_classes=2, model=PROBABLE),
    "rounded probabilities": Situation("scores", model=PROBABLE, as_scores=lambda s, _: s.round(3), rounding=0.005),
    "one probability": Situation("scores", n_classes=2, as_scores=lambda s, _: expit(s)),
    "bfloat16 scores": Situation("scores", as_scores=lambda s, _: tensor(s, dtype="bfloat16"), rounding=0.005),
    "margins from predict_proba": Situation("model", n_classes=2, model={"output": "raw"}),
    "an intercept_ without the base score": Situation("model", n_classes=2, kind=NoBaseScore),
    "one against one": Situation("model", model={"output": "pairs"}, refusal="reproduce", may_pass=True),
    "the winner's confidence": Situation("scores threshold", n_classes=2, as_scores=lambda s, _: expit(abs(s)), refusal=NOT_THE_SCORES),
    "a loss": Situation("scores threshold", n_classes=2, as_scores=lambda s, _: -log_expit(s), refusal=NOT_THE_SCORES),
    "one log probability": Situation("scores", n_classes=2, as_scores=lambda s, _: log_expit(s), refusal="threshold is unknown", may_pass=True),

    "columns named by number": Situation("scores", as_scores=named("{}")),
    "columns named p_cat": Situation("scores", labels=words, as_scores=named("p_{}")),
    "columns named cat_prob": Situation("scores", labels=words, model=PROBABLE, as_scores=named("{}_prob")),
    "columns named probCat": Situation("scores", labels=words, as_scores=named("prob{}", spell=str.capitalize)),
    "columns named pcat": Situation("scores", labels=words, as_scores=named("p{}")),
    "labels of two words": Situation("scores", labels=lambda n: ["spam", "not spam", "maybe spam"], as_scores=named("p_{}", spell=lambda label: label.replace(" ", "_"))),
    "one column for the first class": Situation("scores", n_classes=2, labels=words, as_scores=lambda s, _: frame("pandas", {"p_cat": expit(-s)})),
    "one column named not_cat": Situation("scores", n_classes=2, labels=words, as_scores=lambda s, _: frame("pandas", {"p_not_cat": expit(s)})),
    "one column named p_0": Situation("scores", n_classes=2, as_scores=lambda s, _: frame("pandas", {"p_0": expit(-s)}), refusal="classes=|--positive|do not reproduce", may_pass=True),
    "unnamed columns out of order": Situation("tuned scores", as_scores=lambda s, _: s[:, ::-1], refusal="classes="),
    "two unnamed columns swapped": Situation("tuned scores", n_classes=4, as_scores=lambda s, _: s[:, [0, 2, 1, 3]], refusal="classes="),
    "labels of -100": Situation("frozen y", n_classes=2, as_y=with_ignored_rows, refusal="-100"),
    "coarse scores": Situation("scores", n_classes=10, distance=5, lean=8, as_scores=lambda s, _: 2 * (s / 2).round() + np.arange(10) / 1e3, rounding=0.15),
    "votes, as a many-class SVC gives": Situation("scores", n_classes=10, distance=5, lean=8, as_scores=lambda s, _: s.argsort().argsort() + s / (3 * (abs(s) + 1)), rounding=0.15),
    "named columns in Polars": Situation("scores", labels=from_one, as_scores=named("score{}", "polars")),
    "named columns in Arrow": Situation("scores", labels=words, as_scores=named("{}", "pyarrow")),
    "a named column with no rows": Situation("scores", n_classes=5, labels=from_one, pick=without(4), as_scores=named("p({})"), spared=(4,)),
    "labels from 1, and none of the last": Situation("scores labels", n_classes=5, labels=from_one, pick=without(4), refusal="classes=", may_pass=True),

    "a class with no rows": Situation("frozen labels", n_classes=10, distance=4, lean=5, pick=without(8), spared=(8,)),
    "no rows of class 0": Situation("frozen labels", n_classes=10, distance=4, pick=without(0), lean=0, spared=(0,)),
    "no rows of a class, by probabilities": Situation("frozen labels", n_classes=10, distance=4, lean=5, model=PROBABLE, pick=without(8), spared=(8,)),
    "two classes that the model cannot tell apart": Situation("shares", lean=0, kind=Blind),
    "a weak model that seldom says one class": Situation("shares", n_classes=2, n_rows=100, distance=1, lean=2.5),
    "one-row classes": Situation("refit", n_classes=10, distance=14, lean=0, pick=one_row_of(7, 8), spared=(7, 8)),
    "a class in one group": Situation("refit groups", n_classes=5, distance=4, lean=0, options=first_class_in_one_group, spared=(0,)),
    "sorted rows": Situation(pick=by_class),
    "sorted rows in three folds": Situation("cv", lean=0, pick=by_class, options=given(cv=KFold(3)), refusal="sorted by class"),
    "sorted rows in twenty folds": Situation("cv", lean=0, pick=by_class, options=given(cv=KFold(20))),
    "groups with stray copies": Situation("refit groups", n_classes=5, distance=4, lean=0, pick=lambda codes: np.r_[0:900, 0:60], options=three_groups_a_class),
    "near copies": Situation("refit", n_classes=2, n_rows=400, copies=3),
    "25 near copies": Situation("refit", n_classes=2, n_rows=200, copies=25),
    "each row five times": Situation("refit", n_rows=400, pick=lambda codes: np.arange(len(codes)).repeat(5)),
    "each fit leans its own way": Situation("refit model repair", n_classes=5, kind=Unsteady),
    "votes that each fit shifts": Situation("refit model repair", lean=6, kind=Votes),
    "a wild cell in a heavy row": Situation("numbers refit cv weights repair", as_X=with_a_wild_cell, options=given(sample_weight=np.r_[150, np.ones(899)])),
    "a timestamp among wide columns": Situation("study", n_classes=2, n_rows=80, stored=wide_with_a_timestamp, learner=SGDClassifier(random_state=0), options=given(cv=5)),
    "genotypes, whose weights tie": Situation("study", n_classes=2, n_rows=80, stored=as_genotypes, learner=ExpertClassifier(guard=False, random_state=0), options=given(cv=5)),
    "a wild cell in each of 20 columns": Situation("numbers refit cv", as_X=with_a_wild_cell),

    "weights": Situation("weights", options=weights),
    "weights, two classes": Situation("weights", n_classes=2, options=weights),
    "weights with another index": Situation("weights y", n_classes=2, as_y=lambda y: pd.Series(y), options=weights_with_another_index, refusal="indexes of .* differ"),
    "groups": Situation("groups", options=pairs_of_rows),
    "groups, two classes": Situation("groups", n_classes=2, options=pairs_of_rows),
    "a misspelt argument": Situation(n_classes=2, options=given(sample_weights=1.0), refusal="sample_weights"),

    "a pandas frame": Situation("X", n_classes=2, as_X=rows_in("pandas")),
    "a Polars frame": Situation("X", n_classes=2, as_X=rows_in("polars")),
    "an Arrow table": Situation("X", n_classes=2, as_X=rows_in("pyarrow")),
    "an AnnData": Situation("X cells", n_classes=2, as_X=cells, knows_names=True),
    "an AnnData of three classes": Situation("X cells", as_X=cells, knows_names=True),
    "an AnnData, for a model without names": Situation("X cells model frozen", n_classes=2, as_X=cells, refusal="without names"),
    "a Dask array": Situation("X", n_classes=2, as_X=in_chunks),
    "a Dask frame": Situation("X", n_classes=2, as_X=dask_frame),
    "some columns of Parquet on Dask": Situation("X", n_classes=2, as_X=columns_of_parquet),
    "a shuffled Dask frame": Situation("X", n_classes=2, as_X=lambda X: dask_frame(X).shuffle("x0"), refusal="persist"),
    "labels with another index": Situation("X y", n_classes=2, as_X=rows_in("pandas"), as_y=with_another_index, refusal="indexes of X and y differ"),
    "labels with another index, on Dask": Situation("X y", n_classes=2, as_X=dask_frame, as_y=with_another_index, refusal="indexes of X and y differ"),
    "a sampled Dask frame": Situation("X", n_classes=2, as_X=lambda X: dask_frame(X).map_partitions(pd.DataFrame.sample, frac=1), refusal="persist"),
    "Dask chunks of sparse.COO": Situation("X", n_classes=2, as_X=lambda X: in_chunks(X).map_blocks(import_module("sparse").COO.from_numpy)),
    "sparse Dask chunks with no meta": Situation("X", n_classes=2, as_X=lambda X: in_chunks(X).map_blocks(sparse.csr_array, meta=X[:0, :0])),
    "an xarray": Situation("X", n_classes=2, as_X=lambda X: import_module("xarray").DataArray(X)),
    "an xarray on Dask": Situation("X", n_classes=2, as_X=lambda X: import_module("xarray").DataArray(in_chunks(X))),
    "an xarray with labels in another order": Situation("X y", n_classes=2, as_X=with_coordinates, as_y=lambda y: with_coordinates(y)[::-1], refusal="indexes of X and y differ"),
    "an xarray with coordinates, on Dask": Situation("X", n_classes=2, as_X=lambda X: with_coordinates(in_chunks(X)), refusal="coordinates"),
    "a Dask frame that is sampled in one partition": Situation("X", n_classes=2, as_X=sampled_in_part, refusal="persist"),
    "an Arrow table with pandas' index": Situation("numbers", n_classes=2, as_X=with_a_stored_index, refusal="pandas index"),
    "an Arrow record batch": Situation("X", n_classes=2, as_X=lambda X: rows_in("pyarrow")(X).to_batches()[0]),
    "a Polars LazyFrame": Situation("X", n_classes=2, as_X=lambda X: rows_in("polars")(X).lazy(), refusal="collect"),
    "float16": Situation("X", n_classes=2, stored=np.round, as_X=np.float16),
    "bytes in a memory map": Situation("X", n_classes=2, stored=np.round, as_X=mapped_bytes),
    "sparse bytes": Situation("X", n_classes=2, stored=np.round, as_X=lambda X: sparse.csr_array(np.int8(X))),
    "big-endian integers": Situation("X", n_classes=2, stored=np.round, as_X=lambda X: X.astype(">i2")),
    "nullable integers": Situation("X", n_classes=2, stored=np.round, as_X=lambda X: rows_in("pandas")(X).astype("Int8")),
    "a 1-bit image's pixels": Situation("numbers", n_classes=2, distance=5, stored=lambda X: 1.0 * (X > 0), as_X=as_pillow_has_them),
    "labels from a 1-bit image": Situation(n_classes=2, labels=lambda n: [False, True], as_y=as_pillow_has_them),
    "a splitter, on wide Dask": Situation("X cv", n_classes=2, n_rows=40, lean=0, distance=8, as_X=in_chunks, options=given(cv=KFold(4))),
    "a list of rows": Situation("X", n_classes=2, as_X=np.ndarray.tolist),
    "dates in pandas": Situation("numbers", n_classes=2, as_X=with_dates("pandas"), refusal="'day'.*dates"),
    "dates in Polars": Situation("numbers", n_classes=2, as_X=with_dates("polars"), refusal="'day'.*dates"),
    "dates in Arrow": Situation("numbers", n_classes=2, as_X=with_dates("pyarrow"), refusal="'day'.*dates"),
    "a tensor with a gradient": Situation("numbers", n_classes=2, as_X=tensor, rounding=1e-4),

    "an identifier headed Patient #": Situation("file", as_file=with_column("Patient #", lambda i: 1000 + i)),
    "numbers that hardly repeat, headed studyid": Situation("file features", as_file=with_column("studyid", lambda i: 1000 + i % 880), refusal="may be identifiers"),
    "a whole document in a cell": Situation("file", as_file=with_column("note", lambda i: "word " * 40_000 if i == 1 else f"text {i}")),
    "thousands grouped by spaces": Situation("file", stored=lambda X: np.round(2000 * X, 2), as_file=grouped_by_spaces),
    "a header from numpy.savetxt": Situation("file", as_file=as_savetxt_does),
    "two files concatenated": Situation("file", as_file=concatenated(tuple)),
    "two files with their columns in another order": Situation("file", as_file=concatenated(reversed), refusal="second header"),
}
# fmt: on
