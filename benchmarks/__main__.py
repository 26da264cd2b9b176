"""python -m benchmarks [NAME [PART]...] runs that module, or else cells and rivals."""

import importlib
import sys

if __name__ == "__main__":
    for name in sys.argv[1:2] or ["cells", "rivals"]:
        importlib.import_module(f"benchmarks.{name}").main(*sys.argv[2:])
