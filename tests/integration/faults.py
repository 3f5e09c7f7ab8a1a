"""Fault injection: in a stage that imports this, the second file written fails after one byte.

The first run of each stage gets the error of a full disk. In the second, SIGKILL is sent to the
stage and to DVC. Later runs are not affected.
"""

import os
import resource
import signal
import sys
from pathlib import Path

log = Path(os.environ["FAULT_LOG"])
stage = Path(sys.argv[0]).stem
fault_count = log.read_text().split().count(stage)
created_paths = []


def inject_fault(event, arguments):
    if event != "open" or isinstance(arguments[0], int) or not arguments[2] & os.O_CREAT:
        return
    path = Path(os.fsdecode(arguments[0])).absolute()
    if any(path.is_relative_to(Path.cwd() / root) for root in ("data", "metrics", "reports")):
        created_paths.append(path)
        if len(created_paths) == 2:
            with log.open("a") as file:
                print(stage, file=file)
            if fault_count == 1:
                signal.signal(signal.SIGXFSZ, lambda *_: os.killpg(0, signal.SIGKILL))
            resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))


if fault_count < 2:
    sys.addaudithook(inject_fault)
