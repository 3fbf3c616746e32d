"""Write the paper's table and figures to results/."""

import argparse
import shutil

from threadpoolctl import threadpool_limits

from benchmarks.pages import ROOT, update_page

from . import figures, table


def write_table(splits, absent, folder, docs):
    tables = table.tables(splits, absent)
    text = "\n\n".join(f"## {name.replace('-', ' ')}\n\n{body}" for name, body in tables.items())
    text = f"# Table 1\n\nPercent: mean ± standard error [the paper's figure].\n\n{text}\n"
    (folder / "table1.md").write_text(text, encoding="utf-8")
    print(text)
    if docs:
        update_page(docs / "results" / "paper.md", tables)


def write_figures(splits, folder, docs):
    drawn = {
        "paper-figure-1": figures.figure_1(),
        "paper-figure-2": figures.figure_2(),
        "paper-figure-3": figures.figure_3(),
        "scores": figures.synthetic_scores(),
    }
    if "arcene" in splits:
        drawn |= figures.expert_pictures(splits["arcene"])
    for name, figure in drawn.items():
        figure.savefig(path := folder / f"{name}.png")
        print(f"Wrote {path}")
        if docs:
            shutil.copy(path, docs / "img")


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.paper", description=__doc__)
    parser.add_argument("part", nargs="?", choices=["table", "figures"], help="by default, both")
    parser.add_argument("--docs", action="store_true", help="also update the manual")
    args = parser.parse_args()
    folder, docs = ROOT / "results", ROOT / "docs" if args.docs else None
    folder.mkdir(exist_ok=True)
    splits, absent = table.load_sets()
    if docs and (lost := set(absent) & set(table.EIGHT_SETS)):
        parser.error(f"--docs needs all eight sets; absent: {', '.join(sorted(lost))}")
    with threadpool_limits(1):  # the runs are the threads
        if args.part != "figures":
            write_table(splits, absent, folder, docs)
        if args.part != "table":
            write_figures(splits, folder, docs)


if __name__ == "__main__":
    main()
