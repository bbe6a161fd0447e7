"""Run every benchmark, or those named: `make bench ARGS="loading lines"`."""

import importlib
import sys
from pathlib import Path

HELPERS = {"__init__", "__main__", "inputs", "measuring"}
available = sorted({file.stem for file in Path(__file__).parent.glob("*.py")} - HELPERS)
if unknown := set(sys.argv[1:]) - set(available):
    sys.exit(f"No benchmark {', '.join(unknown)}. There are: {', '.join(available)}.")
for name in sys.argv[1:] or available:
    module = importlib.import_module(f"tests.benchmarks.{name}")
    if hasattr(module, "main"):
        print(f"\n{name}", flush=True)
        module.main()
