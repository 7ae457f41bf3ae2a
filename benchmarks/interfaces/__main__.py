"""Time every public function and method beside the fastest alternative, and list the worst gaps.

Each case runs at 100, 10,000 and a million sessions. The main ones run on every shape; the rest
take the shapes in turn. "Growth" is the time over that at a tenth of the size, and "ratio" is the
alternative's time over ours. Peak memory leaves out what polars, Arrow and Dask workers hold.
Linear work can grow by more than ten where its arrays outgrow the processor's cache.
"""

import argparse
import math
import sys
import warnings

import matplotlib

from benchmarks.interfaces.coverage import names_without_case
from benchmarks.interfaces.startup import startup
from benchmarks.interfaces.timing import MAIN_CASE_FACTOR, SIZES, measure, plan
from benchmarks.interfaces.workload import SHAPES
from benchmarks.measure import print_header, print_row

_COLUMNS = ("call", "input", "sessions", "ms", "peak MB", "growth", "alternative", "ratio")
_LIMIT_HELP = (
    "skip a call that is expected to take more seconds than this (default 1), or a main one "
    f"{MAIN_CASE_FACTOR} times as many"
)
_SHORT_CALL_SECONDS = 0.001
_N_LOG_N_GROWTH = 13.4
"""From 1,000 to 10,000; from 100,000 to a million it is 12."""


def _parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.interfaces", description=__doc__)
    add = parser.add_argument
    add("filters", nargs="*", help='run the calls whose name holds one of these, or "startup"')
    add("--largest", type=int, choices=SIZES, default=SIZES[-1], help="the last size to run")
    add("--limit", type=float, default=1.0, help=_LIMIT_HELP)
    add("--every-shape", action="store_true", help="run every case on every shape")
    return parser.parse_args()


def _cells(result):
    run, n, seconds, megabytes, growth, alternative, ratio, note = result
    cells = 1000 * seconds, megabytes, growth, alternative or note, ratio
    return run.case.name, run.input, f"{n:,}", *(cell if cell == cell else "-" for cell in cells)


def _print_list(title, results):
    print_header(title, *_COLUMNS, "target", "shape")
    for result in results:
        print_row(*_cells(result), result.run.case.target or "-", result.run.shape)


def _print_gaps(results):
    aimed = [r for r in results if r.run.case.target and not math.isnan(r.ratio)]
    gaps = [r for r in aimed if r.ratio < r.run.case.target]
    gaps.sort(key=lambda r: r.ratio / r.run.case.target)
    steep = sorted((r for r in results if r.growth > _N_LOG_N_GROWTH), key=lambda r: -r.growth)
    _print_list("Growth above n log n", steep)
    _print_list("Gaps under a millisecond", [r for r in gaps if r.seconds < _SHORT_CALL_SECONDS])
    _print_list("The worst gaps", [r for r in gaps if r.seconds >= _SHORT_CALL_SECONDS])
    n_skipped = sum("skipped" in result.note for result in results)
    print(f"\n{len(aimed) - len(gaps)} of {len(aimed)} ratios meet their target.", end=" ")
    print(f"In {n_skipped} of {len(results)} rows a call was skipped.")


def main():
    arguments = _parse_arguments()
    matplotlib.use("agg")
    warnings.simplefilter("ignore")  # such as that 100 sessions do not support 33 clusters
    runs = plan(arguments.every_shape)
    missing = names_without_case(run.case for run in runs)

    def is_wanted(name):
        return not arguments.filters or any(part in name for part in arguments.filters)

    runs = [run for run in runs if is_wanted(run.case.name)]
    if is_wanted("startup"):
        startup()
    elif not runs:
        sys.exit(f"No call's name holds any of {arguments.filters}.")
    print(f"\nCalls expected to take over {arguments.limit:g} s are skipped", end=" ")
    print(f"(main cases: {MAIN_CASE_FACTOR * arguments.limit:g} s). Raise --limit to run them.")
    results = []
    for shape in SHAPES:
        if own := [run for run in runs if run.shape == shape]:
            print_header(str(shape), *_COLUMNS)
            for result in measure(own, arguments.largest, arguments.limit):
                print_row(*_cells(result))
                results.append(result)
    if results:
        _print_gaps(results)
    if missing:
        sys.exit(f"These have no case in benchmarks/interfaces/cases.py: {', '.join(missing)}")


if __name__ == "__main__":
    main()
