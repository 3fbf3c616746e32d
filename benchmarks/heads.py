"""deep.debias on the stored outputs of real text models, and on long-tailed digits.

    python -m benchmarks.heads [--seeds 20]

The outputs are the files in $FASTBIAS_DATA/outputs. Test rows are only ever scored.
"""

import argparse
import os
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import torch
from scipy.special import softmax
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from torch import nn

import fastbias as fb

TUNING_ROWS = 200
LARGEST_CLASS, IMBALANCE = 100, 50


def load_outputs(path):
    """Return a network's head, the features that entered it, and their labels."""
    with np.load(path) as file:
        head = nn.Linear(*file["weight"].shape[::-1], bias="bias" in file)
        head.load_state_dict({name: torch.tensor(file[name]) for name in head.state_dict()})
        return head, torch.tensor(file["features"]).float(), file["labels"]


def score(logits, y):
    """Return the size of the bias, the accuracy, and the AUC of each class against the rest."""
    logits = logits.detach().double().numpy()
    predicted, (classes, sizes) = logits.argmax(1), np.unique(y, return_counts=True)
    areas = [roc_auc_score(y == k, softmax(logits, 1)[:, k]) for k in classes]
    bias = abs(fb.bias_amplification(y, predicted))
    return bias, np.mean(predicted == y), np.average(areas, weights=sizes)


def repairs(model, x, y, shares):
    """Return each column's model, and the method that the default chose."""
    default, result = fb.deep.debias(model, [(x, y)])
    models = {"before": model, "default": default}
    for method in ("shift", "refit", "expert")[: 2 + (len(shares) == 2)]:
        models[method] = fb.deep.debias(model, [(x, y)], method=method)[0]
    models["no labels"] = fb.deep.debias(model, [x], shares=shares)[0]
    return models, result.method


def stored_outputs(path, seed):
    head, F, y = load_outputs(path)
    tune, test = np.split(np.random.default_rng(seed).permutation(len(y)), [TUNING_ROWS])
    models, chosen = repairs(head, F[tune], y[tune], np.bincount(y) / len(y))
    return {name: score(model(F[test]), y[test]) for name, model in models.items()}, chosen


def train(x, y, adjustment, seed):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    for _ in range(200):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x) + adjustment, y).backward()
        optimizer.step()
    return model


def long_tailed_digits(seed):
    """Train on classes of 100 down to 2 images. The rest, tuning and test rows, are balanced."""
    pixels, y = load_digits(return_X_y=True)
    x, random = torch.tensor(pixels / 16).float(), np.random.default_rng(seed)
    sizes = random.permutation(LARGEST_CLASS / IMBALANCE ** np.linspace(0, 1, 10)).round()
    rows = np.array([random.permutation(np.flatnonzero(y == k))[:174] for k in range(10)])
    fit = np.concatenate([own[: int(size)] for own, size in zip(rows, sizes, strict=True)])
    _, tune, test = map(
        np.ravel, np.hsplit(rows, [LARGEST_CLASS, LARGEST_CLASS + TUNING_ROWS // 10])
    )
    log_prior = torch.tensor(sizes / sizes.sum()).log().float()
    model, adjusted = (train(x[fit], torch.tensor(y[fit]), by, seed) for by in (0, log_prior))
    models, chosen = repairs(model, x[tune], y[tune], np.full(10, 0.1))
    logits = {name: repaired(x[test]) for name, repaired in models.items()}
    logits["logit adjustment, afterwards"] = logits["before"] - log_prior
    logits["logit adjustment, in the loss"] = adjusted(x[test])
    return {name: score(values, y[test]) for name, values in logits.items()}, chosen


def summarise(runs):
    """Return a table row's cells: mean bias / accuracy, the choices and the worst loss of AUC."""
    figures = defaultdict(list)
    for scores, _ in runs:
        for name, values in scores.items():
            figures[name].append(values)
    cells = {name: "{:.1f} / {:.1f}".format(*100 * np.mean(v, 0)) for name, v in figures.items()}
    choices = Counter(chosen for _, chosen in runs).most_common()
    cells["its choices"] = ", ".join(f"{method} {count}" for method, count in choices)
    change = np.subtract(figures["default"], figures["before"])[:, 2].min()
    return cells | {"its worst change of AUC": f"{change:+z.3f}"}


def print_table(rows):
    columns = list(next(iter(rows.values())))
    print("| network |", " | ".join(columns), "|\n|" + "---|" * (len(columns) + 1))
    for name, cells in rows.items():
        print("|", " | ".join([name, *(cells.get(column, "") for column in columns)]), "|")
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20)
    seeds = range(parser.parse_args().seeds)
    paths = sorted(Path(os.environ.get("FASTBIAS_DATA", "."), "outputs").glob("*.npz"))
    if not paths:
        parser.error("set FASTBIAS_DATA to the folder that holds outputs/")
    print(f"Test bias / accuracy in percent, the mean of {len(seeds)} seeds\n")
    print_table({p.stem: summarise([stored_outputs(p, seed) for seed in seeds]) for p in paths})
    print_table({"long-tailed digits": summarise([long_tailed_digits(seed) for seed in seeds])})


if __name__ == "__main__":
    main()
