"""Compare the threshold test with its authors' results on 4.4 million North Carolina stops.

Run as `FASTBIAS_DATA=folder python -m benchmarks.north_carolina [--sensitivity] [--plot FILE]`.
The counts are from Camelia Simoiu's StanCon 2018 case study (CC BY 4.0).
"""

import argparse
import json
import os
import time
from pathlib import Path

import pandas as pd

from fastbias.fairness import outcome_test, threshold_test


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sensitivity", action="store_true", help="also refit with other priors")
    parser.add_argument("--plot", help="save the departments' thresholds to this file")
    options = parser.parse_args()
    folder = Path(os.environ["FASTBIAS_DATA"])
    data = pd.read_csv(folder / "nc_stops_by_department.csv")
    published = json.loads((folder / "nc_published_results.json").read_text())["groups"]
    counts = {
        "searches": data["num_searches"],
        "hits": data["num_hits"],
        "stops": data["num_stops"],
        "sensitive_features": data["driver_race"],
    }
    print(outcome_test(**counts).round(4).to_string(), end="\n\n")

    def fit(**priors):
        return threshold_test(
            **counts, location=data["police_department"], random_state=0, **priors
        )

    start = time.perf_counter()
    result = fit()
    print(f"{result}\nSampled in {time.perf_counter() - start:.0f} s.\n")
    for race, theirs in published.items():
        ours = result.by_group.loc[race, "threshold"]
        low, high = theirs["credible_interval_95"]
        side = "inside" if low <= ours <= high else "OUTSIDE"
        print(f"{race}: {ours:.3f}, {side} {theirs['average_threshold']:.3f} ({low}, {high})")
    if options.plot:
        result.plot().savefig(options.plot, dpi=90)
    if options.sensitivity:
        sizes = data.groupby("police_department")["num_stops"].sum()
        variants = [{"reference_location": name} for name in sizes.nlargest(3).index[1:]]
        variants += [{"location_scale": 0.2}, {"location_scale": 0.5}, {"group_scale": 0.5}]
        for priors in variants:
            print(f"\n{priors}\n{fit(**priors)}", flush=True)


if __name__ == "__main__":
    main()
