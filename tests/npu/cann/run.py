"""Runs Python as if the stand-in CANN's `set_env.sh` had been sourced.

Usage: `python -m tests.npu.cann.run FOLDER ARGUMENT...`
"""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    root = Path(sys.argv[1]).absolute()
    environment = {
        **os.environ,
        "LD_LIBRARY_PATH": str(root / "lib64"),
        "PATH": f"{root / 'tools/profiler/bin'}:{os.environ['PATH']}",
        "ASCEND_HOME_PATH": str(root),
        "ASCEND_OPP_PATH": str(root / "opp"),
        "ASCEND_STUB_DEVICES": "2",
    }
    os.execve(sys.executable, [sys.executable, *sys.argv[2:]], environment)
