"""Prices random requests and checks each result by other means. Prints each false one as a line of JSON.

python -m benchmarks.differential --count 5000
"""

import argparse
import sys

from benchmarks.differential.report import line, summary, trials_of


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("seeds", nargs="*", type=int, help="in place of a range")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--workers", type=int, help="by default, one for each core")
    parser.add_argument("--all", action="store_true", help="print every request, not only the false ones")
    given, trials = parser.parse_args(), []
    for found in trials_of(given.seeds or range(given.first, given.first + given.count), given.workers):
        trials.append(found)
        if found.is_false or given.all:
            print(line(found), flush=True)
    print(summary(trials), file=sys.stderr)
    return any(found.is_false for found in trials)


if __name__ == "__main__":
    sys.exit(main())
