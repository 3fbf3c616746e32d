"""The ways into the library. A new one is one line of a table below.

A repair returns its predictions for a case's test rows. A measure returns the size of the bias and
the accuracy that it finds on the user's rows. A study returns what a function of a given
`model_selection` module makes of those rows. An estimate of shares is returned with the labels of
its batch.
"""

# ruff: noqa: E501

import contextlib
import io
import json
import tempfile
import warnings
from collections.abc import Callable
from importlib import import_module
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GroupKFold

import fastbias as fb
from fastbias._cli.main import main
from fastbias._input.frames import as_array, column_names

from .world import Case


class EntryPoint(NamedTuple):
    """`takes` lists what a situation may concern. With "two", it takes only two classes."""

    public_name: str
    takes: str
    run: Callable


def on_test_rows(model, case):
    return model.predict(case.situation.as_X(case.test_rows))


def fitted(make):
    def run(case):
        options = dict(case.options)
        model = make(case)
        if "cv" in options:
            model.set_params(cv=options.pop("cv"))
        return on_test_rows(model.fit(case.X, case.y, **options), case)

    return run


def frozen(kind, **settings):
    return fitted(lambda case: kind(FrozenEstimator(case.model), **settings))


def refitted(kind):
    return fitted(lambda case: kind(case.estimator, random_state=0))


def by_itself(kind, **settings):
    return fitted(lambda case: kind(random_state=0, **settings))


def _learner():
    return fb.SGDClassifier("log_loss", alpha=0.05, average=True, random_state=0)


def last_of_many(case):
    params = [{"random_state": seed} for seed in (1, 0)]
    fits = fb.model_selection.fit_many(_learner(), case.X, case.y, params=params, **case.options)
    return on_test_rows(fits[-1], case)


def for_new_batch(case):
    options = dict(case.options)
    model = fb.OffsetClassifier(case.estimator, cv=options.pop("cv", 5), random_state=0)
    batch = case.situation.as_X(case.test_rows)
    with warnings.catch_warnings(action="ignore" if case.situation.spared else "error"):
        found = fb.estimate_shares(model.fit(case.X, case.y, **options), batch)
    return fb.with_shares(model, found).predict(batch)


def offsets(case):
    result = fb.fit_offsets(case.scores(case.rows), case.y, **case.options)
    return result.predict(case.scores(case.test_rows))


def halves(n_rows):
    return np.array(["odd", "even"])[np.arange(n_rows) % 2]


def group_offsets(case):
    groups = halves(len(case.rows))
    result = fb.fit_offsets(
        case.scores(case.rows), case.y, sensitive_features=groups, **case.options
    )
    return result.predict(case.scores(case.test_rows), halves(len(case.test_rows)))


def classifier_by_group(case):
    options = dict(case.options)
    model = fb.OffsetClassifier(case.estimator, cv=options.pop("cv", 5), random_state=0)
    model.fit(case.X, case.y, sensitive_features=halves(len(case.rows)), **options)
    X = case.situation.as_X(case.test_rows)
    return model.predict(X, sensitive_features=halves(len(case.test_rows)))


def exported(case):
    """Apply the classifier's plain rule, as a program in another language would."""
    model = fb.OffsetClassifier(FrozenEstimator(case.model)).fit(case.X, case.y, **case.options)
    rule = json.loads(json.dumps(model.to_dict()))
    scores, classes = getattr(case.model, rule["scores"])(case.test_rows), np.array(rule["classes"])
    if "threshold" in rule:
        return classes[(scores > rule["threshold"]) * 1]
    if "floor" in rule:
        return classes[(np.log(scores + rule["floor"]) + rule["log_offsets"]).argmax(axis=1)]
    return classes[(scores + rule["offsets"]).argmax(axis=1)]


def offsets_from_shares(case):
    shares = {label: np.mean(case.labels == label) for label in case.classes.tolist()}
    if not case.situation.lean or case.situation.spared:
        shares = case.shares
    result = fb.fit_offsets(case.scores(case.rows), shares=shares, **case.options)
    return result.predict(case.scores(case.test_rows))


def thresholds(case):
    one_group = np.zeros(len(case.rows), dtype=int)
    model = fb.fairness.ThresholdOptimizer(
        case.estimator, constraints="no_bias_amplification", random_state=0
    )
    options = dict(case.options)
    model.set_params(cv=options.pop("cv", 5))
    model.fit(case.X, case.y, sensitive_features=one_group, **options)
    X = case.situation.as_X(case.test_rows)
    return model.predict(X, sensitive_features=np.zeros(len(case.test_rows), dtype=int))


def foreign(model):
    """Return the model as another library's, which is no scikit-learn estimator."""
    names = "predict", "decision_function", "predict_proba", "classes_", "feature_names_in_"
    return SimpleNamespace(**{name: getattr(model, name) for name in names if hasattr(model, name)})


def run_code(report, **names):
    return eval(
        report.remedy.code, {"fb": fb, "np": np, "FrozenEstimator": FrozenEstimator} | names
    )


def model_remedy(wrap):
    def run(case):
        model = wrap(case.model)
        report = fb.audit(model, case.X, case.y, **case.options)
        if report.remedy.action == "scores":
            raise ValueError(report.remedy.text)
        if report.remedy.code is None:
            return case.model.predict(case.test_rows)
        fixed = run_code(report, model=model, X=case.X, y=case.y, **case.options)
        if isinstance(fixed, fb.Offsets):
            return fixed.predict(case.model.scores(case.test_rows))
        return on_test_rows(fixed, case)

    return run


def logged(case, with_predictions):
    predicted = case.model.predict(case.rows) if with_predictions else None
    return fb.audit_predictions(case.y, predicted, y_score=case.scores(case.rows), **case.options)


def logged_remedy(case):
    report = logged(case, with_predictions=True)
    if report.remedy.code is None:
        return case.model.predict(case.test_rows)
    fixed = run_code(report, y_score=case.scores(case.rows), y_true=case.y, **case.options)
    return fixed.predict(case.scores(case.test_rows))


def network(case):
    """Return the model as a head, and the user's rows as its batches."""
    torch = import_module("torch")
    table = torch.tensor(case.model.table_)
    head = torch.nn.Linear(table.shape[1] - 1, len(table), dtype=torch.float64)
    head.load_state_dict({"weight": table[:, :-1], "bias": table[:, -1]})
    codes = (case.labels[:, None] == case.model.classes_).argmax(axis=1)
    return head, [(torch.tensor(case.rows), codes)]


def tagger(case):
    """Make each row the first token of a sequence whose others are ignored."""
    head, [(rows, codes)] = network(case)
    length = 3 if head.out_features == 2 else 2  # or the classes could be on either axis
    labels = np.full((len(codes), length), -100)
    labels[:, 0] = codes
    tokens = rows[:, None].repeat(1, length, 1)
    tokens[:, 1:] = rows[0]
    return head, [(tokens, labels)]


def deep_offsets(as_network):
    def run(case):
        added = fb.deep.offsets(*as_network(case), **case.options)
        return case.model.classes_[(case.model.logits(case.test_rows) + added).argmax(axis=1)]

    return run


def deep_debias(method):
    def run(case):
        head, _ = fb.deep.debias(*network(case), method=method, **case.options)
        logits, _ = fb.deep.logits(head, [case.test_rows])
        return case.model.classes_[logits.argmax(axis=1)]

    return run


def score_columns(case, rows):
    scores = case.scores(rows)
    values = as_array(scores).astype(float).reshape(len(rows), -1)
    classes = case.model.classes_[-values.shape[1] :]
    return column_names(scores) or [f"p_{label}" for label in classes], values


@contextlib.contextmanager
def saved(case, columns):
    rows = [tuple(columns), *zip(*columns.values(), strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        path.write_text(case.situation.as_file(rows), encoding="utf-8")
        yield path


def on_log(name, case, rows, labels, arguments=()):
    """Run a command on a log of the rows' scores, and return its JSON."""
    names, values = score_columns(case, rows)
    columns = {"truth": labels} | dict(zip(names, values.T, strict=True))
    arguments = [*arguments, "--truth", "truth", "--json", *(f"--score={each}" for each in names)]
    for option, column in case.options.items():
        columns[option] = np.broadcast_to(column, len(values))
        arguments += [{"sample_weight": "--weight"}.get(option, f"--{option}"), option]
    output, errors = io.StringIO(), io.StringIO()
    with (
        saved(case, columns) as path,
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(errors),
        contextlib.suppress(SystemExit),
    ):
        main([name, str(path), *arguments])
    if not output.getvalue():
        raise ValueError(errors.getvalue())
    return json.loads(output.getvalue())


def command(case):
    return on_log("audit", case, case.rows, case.labels)


def command_rule(case):
    """Apply the rule as a program in another language would."""
    report = command(case)
    names, values = score_columns(case, case.test_rows)
    if report["remedy"]["code"] is None:
        return case.model.predict(case.test_rows)
    if "threshold" in report:
        is_for_first = report["pos_label"] == case.model.classes_[0]
        return case.model.classes_[((values[:, 0] > report["threshold"]) != is_for_first) * 1]
    if "log_offsets" in report:
        values = np.log(values + report["floor"])
    added = report.get("log_offsets") or report["offsets"]
    # The situations that name their columns put the first one last.
    is_named = column_names(case.scores(case.rows)) is not None
    classes = np.roll(case.model.classes_, -1) if is_named else case.model.classes_
    return classes[(values + [added[name] for name in names]).argmax(axis=1)]


def from_report(make):
    def run(case):
        report = make(case)
        if isinstance(report, dict):
            return abs(report["bias"]), report["accuracy"]
        return abs(report.bias), report.accuracy

    return run


def audit_in_folds(case):
    options = {"cv": 5} | case.options
    return fb.audit(case.estimator, case.X, case.y, **options)


def metric(case):
    return abs(fb.bias_amplification(case.y, case.model.predict(case.rows), **case.options)), None


def table_by_class(case):
    table = fb.class_bias(case.y, case.model.predict(case.rows), **case.options)
    return np.abs(table.bias).sum() / 2, np.nansum(table.recall * table.true_share)


def by_pair(case):
    predicted, groups = case.model.predict(case.rows), halves(len(case.rows))
    table = fb.fairness.amplification(
        case.y, predicted, sensitive_features=groups, **case.options
    ).by_pair
    sizes = np.bincount(groups == "odd", case.options.get("sample_weight"))
    biases = sizes @ (table["predicted_rate"] - table["true_rate"]).unstack() / sizes.sum()
    return np.abs(biases).sum() / 2, None


def rates_by_class(case):
    predicted, groups = case.model.predict(case.rows), halves(len(case.rows))
    report = fb.fairness.group_report(case.y, predicted, sensitive_features=groups, **case.options)
    biases = np.abs(np.ravel(report.overall["bias_amplification"]))
    return biases.sum() / min(len(biases), 2), None


def scorer(case):
    return -fb.bias_scorer(case.model, case.X, case.y, **case.options), None


def as_classes(spelled, case):
    known = {str(label): label for label in case.classes}
    return np.array([known[str(label)] for label in spelled])


def of_a_table(case):
    columns = {"truth": case.labels} | {f"x{j}": each for j, each in enumerate(case.rows.T)}
    with saved(case, columns) as path, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* is left out as an identifier")
        X, y = fb.datasets.read(path, label="truth", as_frame=True, **case.options)
    return case.figures(as_classes(y, case), case.model.predict(X.to_numpy()))


def study(name, pick=lambda found: found, **settings):
    def run(case, module=fb.model_selection):
        params = dict(case.options)
        groups = params.pop("groups", None)
        cv = params.pop("cv", 2 if groups is None else GroupKFold(2))
        # On sparse X, the intercept would learn more slowly, and the fit would stop later.
        usual = _learner().set_params(fit_intercept=False, max_iter=3, tol=None)
        model = case.situation.learner or usual
        found = getattr(module, name)(
            model, case.X, case.y, groups=groups, cv=cv, params=params, **settings
        )
        return pick(found)

    return run


def from_few_labels(output, random_sample):
    def run(case):
        codes = (case.test_labels[:, None] == case.classes).argmax(axis=1)
        if random_sample:
            batch = case.situation.pick(codes)
        else:  # the last class has become rarer
            batch = np.flatnonzero((codes < codes.max()) | (np.arange(len(codes)) % 4 == 0))
        options = {f"labelled_{name}": each for name, each in case.options.items()}
        outputs = (output(case, rows) for rows in (case.rows, case.test_rows[batch]))
        found = fb.estimate_shares_from_predictions(
            case.y, *outputs, random_sample=random_sample, **options
        )
        return found, case.test_labels[batch]

    return run


def shares_command(case):
    rows = np.vstack([case.rows, case.test_rows])
    labels = [*case.labels, *[""] * len(case.test_rows)]
    found = on_log("shares", case, rows, labels, ["--random-sample"])
    found["classes"] = as_classes(found["classes"], case)
    estimate = SimpleNamespace(**{name: np.array(value) for name, value in found.items()})
    return estimate, np.concatenate([case.labels, case.test_labels])


def hard_labels(case, rows):
    return case.model.predict(rows)


SCORES = "scores threshold frozen labels weights groups"
FROZEN = "model X cells frozen labels weights groups"
REFIT = "model X cells refit labels cv weights groups"
NETWORK = "model frozen labels"
STUDY = "study X cells numbers labels weights groups"

# fmt: off
REPAIRS = {
    "fit_offsets": EntryPoint("fit_offsets", f"tuned {SCORES}", offsets),
    "fit_offsets, no labels": EntryPoint("fit_offsets", "scores threshold frozen weights", offsets_from_shares),
    "fit_offsets, by group": EntryPoint("fit_offsets", f"tuned {SCORES}", group_offsets),
    "OffsetClassifier, by group": EntryPoint("OffsetClassifier", REFIT, classifier_by_group),
    "OffsetClassifier, exported": EntryPoint("OffsetClassifier", FROZEN, exported),
    "OffsetClassifier, frozen": EntryPoint("OffsetClassifier", FROZEN, frozen(fb.OffsetClassifier)),
    "OffsetClassifier": EntryPoint("OffsetClassifier", REFIT, refitted(fb.OffsetClassifier)),
    "estimate_shares, then with_shares": EntryPoint("*_shares", REFIT, for_new_batch),
    "DebiasedClassifier": EntryPoint("DebiasedClassifier", "X cells numbers refit labels cv weights groups", by_itself(fb.DebiasedClassifier)),
    "SGDClassifier": EntryPoint("SGDClassifier", "two X cells numbers weights", by_itself(fb.SGDClassifier, loss="log_loss", alpha=0.05, average=True)),
    "GridSearchCV": EntryPoint("model_selection.*SearchCV", "two X cells numbers weights", fitted(lambda case: fb.model_selection.GridSearchCV(_learner(), {"alpha": [0.03, 0.05]}, cv=2))),
    "fit_many": EntryPoint("model_selection.fit_many", "two X cells numbers weights", last_of_many),
    "ExpertClassifier, frozen": EntryPoint("ExpertClassifier", "two model X cells numbers frozen labels groups", frozen(fb.ExpertClassifier)),
    "ExpertClassifier": EntryPoint("ExpertClassifier", "two model X cells numbers refit labels groups", refitted(fb.ExpertClassifier)),
    "ParityClassifier": EntryPoint("ParityClassifier", "two model X cells numbers refit labels groups", refitted(fb.ParityClassifier)),
    "L1Classifier": EntryPoint("L1Classifier", "two X cells numbers labels groups", fitted(lambda case: fb.L1Classifier(fb.SGDClassifier("log_loss", alpha=0.05, average=True), random_state=0))),
    "ThresholdOptimizer": EntryPoint("fairness.ThresholdOptimizer", f"two {REFIT}", thresholds),
    "audit's remedy": EntryPoint("audit", FROZEN, model_remedy(lambda model: model)),
    "audit's remedy, other library": EntryPoint("audit", FROZEN, model_remedy(foreign)),
    "audit_predictions' remedy": EntryPoint("audit_predictions", SCORES, logged_remedy),
    "the command's rule": EntryPoint("fastbias audit", SCORES, command_rule),
    "deep.offsets": EntryPoint("deep.offsets", NETWORK, deep_offsets(network)),
    "deep.offsets, of tokens": EntryPoint("deep.offsets", NETWORK, deep_offsets(tagger)),
    "deep.debias": EntryPoint("deep.debias", NETWORK, deep_debias("auto")),
    "deep.debias, shift": EntryPoint("deep.debias", NETWORK, deep_debias("shift")),
    "deep.debias, refit": EntryPoint("deep.debias", "frozen labels", deep_debias("refit")),
}

MEASURES = {
    "bias_amplification": EntryPoint("bias_amplification", "frozen labels weights", metric),
    "class_bias": EntryPoint("class_bias", "frozen labels weights", table_by_class),
    "amplification": EntryPoint("fairness.amplification", "frozen labels weights", by_pair),
    "group_report": EntryPoint("fairness.group_report", "frozen labels weights", rates_by_class),
    # scikit-learn gives X to the model alone, and matches its predictions with y by position.
    "bias_scorer": EntryPoint("bias_scorer", "model frozen labels weights", scorer),
    "audit": EntryPoint("audit", FROZEN, from_report(lambda case: fb.audit(case.model, case.X, case.y, **case.options))),
    "audit, in folds": EntryPoint("audit", REFIT, from_report(audit_in_folds)),
    "audit_predictions": EntryPoint("audit_predictions", SCORES, from_report(lambda case: logged(case, with_predictions=True))),
    "audit_predictions, scores alone": EntryPoint("audit_predictions", SCORES, from_report(lambda case: logged(case, with_predictions=False))),
    "deep.audit": EntryPoint("deep.audit", NETWORK, from_report(lambda case: fb.deep.audit(*network(case), **case.options))),
    "deep.audit, of tokens": EntryPoint("deep.audit", NETWORK, from_report(lambda case: fb.deep.audit(*tagger(case), **case.options))),
    "the command": EntryPoint("fastbias audit", f"file {SCORES}", from_report(command)),
    "datasets.read": EntryPoint("datasets.read", "file features", of_a_table),
}

STUDIES = {
    "cross_validate": EntryPoint("model_selection.cross_validate", STUDY, study("cross_validate", itemgetter("test_score"), scoring=fb.bias_scorer, error_score="raise")),
    "cross_val_score": EntryPoint("model_selection.cross_val_score", STUDY, study("cross_val_score", error_score="raise")),
    "cross_val_score, of AUC": EntryPoint("model_selection.cross_val_score", f"two {STUDY}", study("cross_val_score", scoring="roc_auc", error_score="raise")),
    "cross_val_predict": EntryPoint("model_selection.cross_val_predict", STUDY, study("cross_val_predict", method="decision_function")),
    "permutation_test_score": EntryPoint("model_selection.permutation_test_score", STUDY, study("permutation_test_score", np.hstack, n_permutations=1)),
}

FEW_LABELS = "shares frozen labels groups"
SHARES = {
    "a random sample, by scores": EntryPoint("estimate_shares_from_predictions", f"scores {FEW_LABELS}", from_few_labels(Case.scores, True)),
    "a random sample, by labels": EntryPoint("estimate_shares_from_predictions", FEW_LABELS, from_few_labels(hard_labels, True)),
    "label shift, by scores": EntryPoint("estimate_shares_from_predictions", f"scores {FEW_LABELS}", from_few_labels(Case.scores, False)),
    "label shift, by labels": EntryPoint("estimate_shares_from_predictions", FEW_LABELS, from_few_labels(hard_labels, False)),
    "the command": EntryPoint("fastbias shares", "file shares scores", shares_command),
}

# These answer one question from the same scores, so their predictions must be the same.
ALIKE = ["fit_offsets", "OffsetClassifier, frozen", "OffsetClassifier, exported", "deep.offsets", "deep.debias, shift"]

# Public names that are in no table, and why.
LEFT_OUT = {
    "is a result, and no way in": "ClassBias Expert Grid LabelOffsets LabelReports Offsets Remedy Report ShareEstimate model_selection.Fits deep.LabelReports deep.LayerStatistics deep.NetworkExpert",
    "is checked against brute force, on every kind of X": "search_expert score_grid",
    "collects or differentiates, and decides nothing": "deep.features deep.logits deep.influence deep.layer_statistics",
    "compares groups, words or data sets, and takes no class scores": "fairness.* embeddings.* dataset_bias.* theory.*",
    "has data of its own, or draws": "datasets.NAMES datasets.load datasets.make_* plot.*",
}
# fmt: on
