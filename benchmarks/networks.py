"""The paper's CIFAR-10 and CelebA rows: test bias and accuracy, before and after each mitigation.

    python -m benchmarks.networks cifar10 [FOLDER]    # by default $FASTBIAS_DATA
    python -m benchmarks.networks celeba FOLDER

Test images are only ever scored. A GPU is used if there is one.
"""

import argparse
import os
from collections import defaultdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from scipy.stats import sem
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.utils.data import DataLoader, random_split
from tqdm import tqdm

import fastbias as fb

from . import images, vgg

LOADERS = {"cifar10": images.load_cifar, "celeba": images.load_celeba}
BACKBONE, SIDE = "microsoft/resnet-50", 64
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
MITIGATIONS = {
    "parity, guard=False": {"method": "parity", "guard": False},
    "expert, guard=False": {"method": "expert", "guard": False},
    "expert": {"method": "expert"},
    "default": {},
}


def cached(path, compute):
    if not path.exists():
        torch.save(compute(), path)
    return torch.load(path, map_location="cpu")


def features(model, dataset, **options):
    F, y = fb.deep.features(model, DataLoader(dataset, batch_size=200), **options)
    return torch.as_tensor(F).cpu(), torch.from_numpy(y)


def backbone_features(datasets):
    from transformers import AutoModelForImageClassification

    model = AutoModelForImageClassification.from_pretrained(BACKBONE).to(DEVICE)
    imagenet = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device=DEVICE)
    mean, std = imagenet[..., None, None]

    def forward(model, batch):
        pixels = nn.functional.interpolate(batch[0] / 255, size=SIDE, mode="bilinear")
        return model((pixels - mean) / std)

    return [features(model, dataset, forward=forward) for dataset in datasets]


def compare(head, selection, test):
    """Return each method's test predictions. `selection` holds the rows that it may look at."""
    (F, y), head = selection, head.to(DEVICE)

    @torch.no_grad()
    def scores(layer, rows):
        logits = layer(rows.to(DEVICE)).cpu().numpy()
        return logits[:, 0] if logits.shape[1] == 1 else logits[:, 1] - logits[:, 0]

    threshold = np.quantile(scores(head, F), 1 - y.double().mean().item())
    logistic = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    predictions = {
        "before": scores(head, test) > 0,
        "threshold": scores(head, test) > threshold,
        "logistic": logistic.fit(F.numpy(), y.numpy()).predict(test.numpy()) == 1,
    }
    for name, options in MITIGATIONS.items():
        predictions[name] = scores(fb.deep.debias(head, [selection], **options)[0], test) > 0
    return predictions


def pretrained(train, test, seeds, cache):
    (F, y), (F_test, _) = cached(
        Path(f"{cache}-resnet.pt"), lambda: backbone_features([train, test])
    )
    for seed in seeds:
        learner = fb.SGDClassifier(loss="log_loss", max_iter=5, tol=None, random_state=seed)
        learner.fit(F.numpy(), y.numpy())
        head = nn.Linear(F.shape[1], 1)
        head.load_state_dict(
            {"weight": torch.tensor(learner.coef_), "bias": torch.tensor(learner.intercept_)}
        )
        yield "ResNet-50, training rows", compare(head, (F, y), F_test)


def from_scratch(train, test, seeds, cache):
    for seed in seeds:
        fit, held_out = random_split(train, [0.75, 0.25], torch.Generator().manual_seed(seed))
        model = vgg.SmallVGG().to(DEVICE)
        model.load_state_dict(
            cached(Path(f"{cache}-vgg-{seed}.pt"), partial(vgg.train, fit, seed, DEVICE))
        )
        F_test, _ = features(model, test, progress=False)
        for name, rows in (("training", fit), ("held-out", held_out)):
            selection = features(model, rows, progress=False)
            yield f"small VGG, {name} rows", compare(model.head, selection, F_test)


def print_table(results):
    print("| network, and the rows used to mitigate | method | bias | abs. bias | accuracy |")
    print("|---|---|---|---|---|")
    for (network, method), runs in results.items():
        bias, accuracy = 100 * np.array(runs).T
        cells = [
            f"{values.mean():.1f} ± {sem(values):.1f}" for values in (bias, abs(bias), accuracy)
        ]
        print("|", " | ".join([network, method, *cells]), "|")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("task", choices=LOADERS)
    parser.add_argument("folder", nargs="?", default=os.environ.get("FASTBIAS_DATA"))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--cache", help="a folder that keeps features and weights between runs")
    arguments = parser.parse_args()
    if not arguments.folder:
        parser.error("give the data's folder, or set FASTBIAS_DATA")
    train, test = LOADERS[arguments.task](arguments.folder)
    truth, results = test.tensors[1].numpy() == 1, defaultdict(list)
    with TemporaryDirectory() as temporary:
        cache = Path(arguments.cache or temporary) / arguments.task
        cache.parent.mkdir(parents=True, exist_ok=True)
        for experiment in (pretrained, from_scratch):
            seeds = tqdm(
                range(arguments.seeds), desc=experiment.__name__, leave=False, disable=None
            )
            for network, predictions in experiment(train, test, seeds, cache):
                for method, predicted in predictions.items():
                    figures = fb.bias_amplification(truth, predicted), np.mean(predicted == truth)
                    results[network, method].append(figures)
    print(f"{arguments.task}: percent, mean ± standard error over {arguments.seeds} seeds\n")
    print_table(results)


if __name__ == "__main__":
    main()
