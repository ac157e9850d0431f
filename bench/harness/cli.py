"""The command line of bench/run."""

import argparse
import importlib
import os
import pkgutil
import sys

from harness.cache import CHECKOUT, BenchError
from harness.session import Session


def main() -> int:
    modules = {
        found.name.replace("_", "-"): importlib.import_module(f"benchmarks.{found.name}")
        for found in pkgutil.iter_modules([str(CHECKOUT / "bench/benchmarks")])
    }
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Measures Tidemill beside Apache Flink, and checks that their outputs agree.",
        epilog="benchmarks:\n" + "\n".join(f"  {name:14}{module.__doc__}" for name, module in modules.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="the benchmarks to run (default: all)")
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="report the median of N runs (default: 3)")
    parser.add_argument("--scale", type=float, default=1, metavar="X", help="scale the checkpoint benchmarks' input")
    for name, module in modules.items():
        if hasattr(module, "add_arguments"):
            module.add_arguments(parser.add_argument_group(f"options of {name}"))
    args = parser.parse_args()
    if not 0 < args.scale <= 100:
        parser.error("--scale must be above 0 and at most 100")
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    for name in args.names:
        if name not in modules:
            parser.error(f"there is no benchmark {name!r}: choose from {', '.join(modules)}")

    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, medians of {args.runs}, scale {args.scale:g}")
    session = Session(args)
    failed = []
    for name in args.names or modules:
        print(f"\n{name}: {modules[name].__doc__}", flush=True)
        try:
            modules[name].run(session)
        except BenchError as error:
            print(f"  FAILED: {error}", file=sys.stderr)
            failed.append(name)

    print(f"\nTargets met: {sum(session.targets)} of {len(session.targets)}")
    if failed:
        print(f"Failed: {', '.join(failed)}")
    return 1 if failed else 0
