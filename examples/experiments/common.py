"""What the experiments share: their one argument, their data, and the tables that they print."""

import argparse
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split


def data_folder(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", nargs="?", type=Path, help="a folder of NAME.npz with X and y")
    folder = parser.parse_args().data
    if folder and not folder.is_dir():
        parser.error(f"{folder} is not a folder")
    return folder


def load(folder, names):
    """{name: (X, y)} for those of `names` that the folder has."""
    sets = {}
    for name in names.split() if folder else ():
        if (path := folder / f"{name}.npz").exists():
            with np.load(path, allow_pickle=False) as file:
                sets[name] = file["X"].astype(np.float64), file["y"]
        else:
            print(f"{path} is absent.")
    return sets


def splits(X, y, repeats, train_size):
    """Yield (X, queries, y, truth) for several stratified splits."""
    for seed in range(repeats):
        yield train_test_split(X, y, train_size=train_size, stratify=y, random_state=seed)


def print_header(*columns):
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def print_row(name, *shares):
    """A row of a Markdown table, with numbers as percentages."""
    cells = [share if isinstance(share, str) else f"{100 * share:.1f}" for share in shares]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)
