"""Label the cells of a new protocol, and compare the samples' compositions.

Run `python examples/cells.py FILE.h5ad`. The file's X is log-normalised, and its obs has
`cell_type` and `donor`. By default it is $FASTBIAS_DATA/files/pbmc_three_protocols.h5ad: blood
cells from three 10x Genomics protocols. This needs fastbias[files,plot].
"""

import os
import sys
import warnings
from pathlib import Path

import anndata
import numpy as np

import fastbias as fb

warnings.simplefilter("default")  # each warning below is part of the lesson
default = Path(os.environ.get("FASTBIAS_DATA", ".")) / "files/pbmc_three_protocols.h5ad"
cells = anndata.read_h5ad(sys.argv[1] if len(sys.argv) > 1 else default)
is_new = cells.obs["donor"] == max(cells.obs["donor"])
reference, query = cells[~is_new], cells[is_new]

# Each donor is held out in turn, so the model is tuned for cells from one that it has not seen.
model = fb.DebiasedClassifier(random_state=0)
model.fit(reference, reference.obs["cell_type"], groups=reference.obs["donor"])
print(fb.audit(model, query, query.obs["cell_type"]))

# Another lab's genes come in another order, and some are missing. They are matched by name.
genes = np.random.default_rng(0).permutation(query.n_vars)[: 2 * query.n_vars // 3]
accuracy = model.score(query[:, genes], query.obs["cell_type"])
print(f"\nWith a third of the genes missing, the accuracy is {accuracy:.1%}.\n")

# A new protocol is another population, so its cells' scores are taken as they are.
print(model.estimate_shares(query), end="\n\n")
found = model.estimate_shares(cells, by="donor")
print(found)
fb.plot.compositions(found).figure.savefig("compositions.png", dpi=100)
