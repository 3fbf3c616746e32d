"""The paper's two image tasks, as training and test sets of uint8 pictures and 0/1 labels."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch.utils.data import TensorDataset
from tqdm import tqdm

CELEBA_SIDE = 64


def as_dataset(pictures, labels):
    return TensorDataset(
        torch.from_numpy(pictures).permute(0, 3, 1, 2), torch.from_numpy(labels).long()
    )


def load_cifar(folder):
    """Birds (0) and frogs (1), from `cifar10_bird_frog.npz`."""
    with np.load(Path(folder) / "cifar10_bird_frog.npz") as file:
        return [as_dataset(file[f"X_{part}"], file[f"y_{part}"]) for part in ("train", "test")]


def load_celeba(folder):
    """CelebA's "Attractive" label and its own training and test parts, as centre crops.

    The folder holds `img_align_celeba/`, `list_attr_celeba.txt` and `list_eval_partition.txt`.
    """
    folder = Path(folder)
    _, header, *rows = (folder / "list_attr_celeba.txt").read_text().strip().splitlines()
    column = 1 + header.split().index("Attractive")
    labels = {row[0]: row[column] == "1" for row in map(str.split, rows)}
    parts = np.loadtxt(folder / "list_eval_partition.txt", dtype=str)
    datasets = []
    for part in ("0", "2"):
        names = parts[parts[:, 1] == part, 0]
        pictures = np.empty((len(names), CELEBA_SIDE, CELEBA_SIDE, 3), np.uint8)
        for row, name in enumerate(tqdm(names, desc="pictures", leave=False, disable=None)):
            with Image.open(folder / "img_align_celeba" / name) as picture:
                pictures[row] = ImageOps.fit(picture.convert("RGB"), (CELEBA_SIDE, CELEBA_SIDE))
        datasets.append(as_dataset(pictures, np.array([labels[name] for name in names])))
    return datasets
