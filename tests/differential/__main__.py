import argparse
import sys
import traceback
from collections import Counter
from functools import partial

from tests.differential import thresholds
from tests.differential.runner import run_case
from tests.support.libraries import LIBRARIES

parser = argparse.ArgumentParser(
    "python -m tests.differential", description="Compare seeded random cases with direct float64."
)
parser.add_argument("count", type=int)
parser.add_argument("first_seed", type=int, nargs="?", default=0)
parser.add_argument(
    "--library", choices=sorted({each.name for each in LIBRARIES}), help="use no other"
)
arguments = parser.parse_args()
chosen = [each for each in LIBRARIES if each.name == arguments.library]
run = partial(run_case, libraries=chosen) if chosen else run_case

agreed, failed = Counter(), []
for seed in range(arguments.first_seed, arguments.first_seed + arguments.count):
    try:
        agreed[run(seed)] += 1
    except Exception:
        failed.append(seed)
        print(f"Seed {seed} fails.", traceback.format_exc(), sep="\n", file=sys.stderr)
print(", ".join(f"{name} {count:,}" for name, count in agreed.most_common()))
print(f"{agreed.total():,} of {arguments.count:,} cases agree with direct float64.")
print("Thresholds never crossed:", ", ".join(thresholds.never_crossed()) or "none")
sys.exit(f"These seeds fail: {failed}" if failed else 0)
