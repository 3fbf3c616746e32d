"""fastbias audit: report on a file of predictions, and fail if they pass a limit."""

import json
import re
import sys
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

from .._audit import Report, audit_predictions
from .._shares.api import fit_offsets
from .._utils.text import listed
from ..datasets._cells import fold, group_names, labels, numbers, tidied
from ..datasets._files import naming
from ..datasets._formats import open_cells
from ..datasets._table import Table

_SECOND_IS_POSITIVE = (["0", "1"], ["-1", "1"], ["false", "true"], ["no", "yes"], ["n", "y"])


def run(options: Namespace) -> int:
    if options.predicted is None and not options.score:
        raise ValueError("Name the predictions' column with --predicted, --score or both.")
    if options.predicted is not None and fold(options.predicted) == fold(options.truth):
        raise ValueError("--truth and --predicted name the same column.")
    if options.max_group_bias is not None and not options.by:
        raise ValueError("--max-group-bias needs the groups' column: --by.")
    with naming(options.file):
        arguments = _arguments(options)
        report = audit_predictions(**arguments)
    remedy = report.remedy
    rule: dict[str, Any] = {}
    if remedy.action == "scores":
        remedy = replace(remedy, text=f"{remedy.text} (--score)")
    elif remedy.code:  # the model may be in any language, so give the numbers
        rule, words = _rule(report, arguments, options.score)
        remedy = replace(remedy, code=words)
    report = replace(report, model=options.file.name, remedy=remedy)
    failures = _failures(report, options)
    if options.html:
        report.to_html(options.html)
    print(json.dumps(report.to_dict() | rule | {"failures": failures}) if options.json else report)
    for failure in failures:
        print(f"failed: {failure}", file=sys.stderr)
    return int(bool(failures))


def _rule(report: Report, arguments: dict[str, Any], columns: list[str]) -> tuple[Any, str]:
    """Fit the offsets that the report priced. Return them by name, and as a rule to apply."""
    truth, single = arguments["y_true"], len(columns) == 1
    offsets = fit_offsets(
        arguments["y_score"],
        truth == report.pos_label if single else truth,
        classes=arguments.get("classes"),
        sample_weight=arguments.get("sample_weight"),
        guard=False,
        **({"max_accuracy_loss": None} if report.remedy.action == "accept" else {}),
    ).offsets.tolist()
    if single:
        rule = f"predict {listed([report.pos_label])} where {columns[0]!r} > {-offsets[1]:.8g}"
        return {"threshold": -offsets[1]}, rule
    by_name = dict(zip(columns, offsets, strict=True))
    sums = ", ".join(f"{name!r} {offset:+.6g}" for name, offset in by_name.items())
    return {"offsets": by_name}, f"predict the highest of {sums}"


def _failures(report: Report, options: Namespace) -> list[str]:
    limits = {name: getattr(options, name) for name in ("max_bias", "max_group_bias", "min_recall")}
    try:
        report.check(**{"max_bias": 1} | {k: v for k, v in limits.items() if v is not None})
    except AssertionError as error:
        return str(error).partition("\n\n")[0].splitlines()  # the report follows
    return []


def _arguments(options: Namespace) -> dict[str, Any]:
    """Read the file's columns as the arguments of `audit_predictions`."""
    table = Table.of_cells(open_cells(options.file, options.truth, options.encoding), options.truth)

    def read(convert: Any, *names: str) -> Any:
        return convert(
            np.column_stack([table.take(name) for name in names]), names, options.decimal
        )

    # Read together, the two columns spell each class alike.
    found = read(labels, options.truth, *[options.predicted] * (options.predicted is not None))
    arguments = dict(zip(("y_true", "y_pred"), found.T, strict=False))
    classes = np.unique(found).tolist()
    if found.shape[1] == 2 and not np.isin(found[:, 1], found[:, 0]).any():
        raise ValueError(
            f"No predicted label, such as {listed(np.unique(found[:, 1]), 3)}, is among the true "
            f"ones: {listed(np.unique(found[:, 0]))}. Are they spelled alike?"
        )
    if options.positive is not None:
        arguments["pos_label"] = _class_named(options.positive, classes)
    if len(options.score) > 1:
        arguments["classes"] = _scored_classes(options.score, classes)
        arguments["y_score"] = read(numbers, *options.score)
    elif options.score:
        if len(classes) > 2:
            raise ValueError(f"There are {len(classes)} classes, so give --score for each.")
        if options.positive is None:
            arguments["pos_label"] = _scored_class(options.score[0], classes)
        scores = arguments["y_score"] = read(numbers, *options.score)[:, 0]
        if options.predicted is None and scores.min() >= 0 and scores.max() > 1:
            raise ValueError(
                f"{options.score[0]!r} holds neither probabilities nor logits, so its threshold "
                "is unknown. Give the model's decisions too: --predicted."
            )
    if options.weight is not None:
        arguments["sample_weight"] = read(numbers, options.weight)[:, 0]
    if options.groups is not None:
        arguments["groups"] = group_names(table.take(options.groups), options.groups)
    if options.by:
        by = {name: tidied(table.take(name)) for name in options.by}
        arguments["sensitive_features"] = {
            n: np.where(c == "", "(blank)", c) for n, c in by.items()
        }
    return arguments


def _matching(name: str, classes: list[Any]) -> list[Any]:
    """Return the longest labels that are `name` or end it, as "cat" does "p_cat"."""
    if exact := [label for label in classes if str(label) == name]:
        return exact
    ending = r"(.*[\W_]|[a-z]+(?=\d))?{}[)\]]?"
    found = [c for c in classes if re.fullmatch(ending.format(re.escape(fold(str(c)))), fold(name))]
    return [label for label in found if len(str(label)) == max(len(str(c)) for c in found)]


def _class_named(name: str, classes: list[Any]) -> Any:
    if len(found := _matching(name, classes)) != 1:
        raise ValueError(f"{name!r} must be, or end in, one of the labels: {listed(classes)}.")
    return found[0]


def _scored_classes(names: list[str], classes: list[Any]) -> list[Any]:
    """Return each score column's class, which may be one that no row has."""
    scored = []
    for name in names:
        number = isinstance(classes[0], int) and re.search(r"\d+(?=\D*$)", name)
        scored.append((_matching(name, classes) or [int(number[0]) if number else name])[0])
    if len(set(scored)) < len(scored) or not set(scored) >= set(classes):
        raise ValueError(
            f"Give one --score for each of {listed(classes)}, with a name that ends in it."
        )
    return scored


def _scored_class(name: str, classes: list[Any]) -> Any:
    """Return the class that a single column of scores is for, or None for the usual one."""
    if found := _matching(name, classes):
        return found[0]
    if len(classes) == 2 and [fold(str(label)) for label in classes] not in _SECOND_IS_POSITIVE:
        raise ValueError(f"Say which of {listed(classes)} has the higher {name!r}: --positive.")
    return None
