"""A Hugging Face image classifier: audit, debias, save, reload.

Give a pretrained ResNet a new head that tells odd digits from even ones, from images with few odd
ones. Find that it predicts "even" too often, and ship a copy that does not. The first run downloads
the model (100 MB).

Needs: pip install "fastbias[torch]" transformers
"""

from tempfile import TemporaryDirectory

import torch
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, StackDataset, random_split
from transformers import AutoModelForImageClassification

import fastbias as fb

torch.manual_seed(0)
digits = load_digits()
pixels = torch.tensor(digits.images / 8 - 1, dtype=torch.float32)[:, None].expand(-1, 3, -1, -1)
dataset = StackDataset(
    pixel_values=torch.nn.functional.interpolate(pixels, size=32, mode="bilinear"),
    labels=torch.tensor(digits.target % 2),
)
# Training, debiasing and the audit each get their own images.
train, tune, test = (DataLoader(part, batch_size=64) for part in random_split(dataset, [1 / 3] * 3))

model = AutoModelForImageClassification.from_pretrained(
    "microsoft/resnet-50", id2label={0: "even", 1: "odd"}, ignore_mismatched_sizes=True
)
F, y = map(torch.from_numpy, fb.deep.features(model, train))
seen = (y == 0) | (torch.rand(len(y)) < 0.2)
F, y = F[seen], y[seen]
optimizer = torch.optim.SGD(model.classifier.parameters(), lr=0.1)
for rows in torch.arange(len(y)).split(16) * 3:
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model.classifier(F[rows]), y[rows]).backward()
    optimizer.step()

before = fb.deep.audit(model, test)
print(before)

fixed, result = fb.deep.debias(model, tune)
print(f"\n{result.reason}")

with TemporaryDirectory() as folder:
    fixed.save_pretrained(folder)
    after = fb.deep.audit(AutoModelForImageClassification.from_pretrained(folder), test)

for name, report in (("original", before), ("reloaded", after)):
    print(f"{name}: bias {report.bias:+.1%}, accuracy {report.accuracy:.1%}")
