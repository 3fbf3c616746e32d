"""From a Zarr array on disk to an audited model, without gathering it.

This needs fastbias[dask] and zarr. It writes a small array first; put the path of yours in its
place, and the address of your cluster in that of the LocalCluster.
"""

import tempfile
from pathlib import Path

import dask.array as da
from dask.distributed import Client

import fastbias as fb

if __name__ == "__main__":
    local = {"n_workers": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with tempfile.TemporaryDirectory() as folder, Client(**local):
        rows, y = fb.datasets.make_asymmetric(60_000, 18, 3, prior=0.2, random_state=0)
        path = Path(folder) / "X.zarr"
        da.from_array(rows, chunks=(6000, -1)).to_zarr(path)

        X = da.from_zarr(path)
        train, test = slice(48_000), slice(48_000, None)
        model = fb.DebiasedClassifier(random_state=0).fit(X[train], y[train])
        print(fb.audit(model, X[test], y[test]))
        model.predict_proba(X).to_zarr(Path(folder) / "probabilities.zarr")
