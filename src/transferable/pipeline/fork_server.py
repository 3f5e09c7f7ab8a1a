"""The stages of one `dvc repro` import torch and scikit-learn once between them.

The first stage that needs these libraries forks a copy of its process as a server. Each
later stage sends its arguments and its streams to the server, which runs it in a fork. A fork
reads the project's own code anew and shares no state with another stage, so results are the same
as without a server. Only Linux can fork these libraries safely.
"""

import gc
import json
import os
import runpy
import select
import signal
import socket
import struct
import sys
import zlib
from contextlib import suppress
from importlib import import_module
from multiprocessing import get_context
from multiprocessing.connection import wait
from pathlib import Path
from typing import NoReturn

import psutil

PACKAGE = __name__.partition(".")[0]
_JOBS_MODULE = f"{PACKAGE}.runtime.parallel.jobs"
PRELOADED_MODULES = [_JOBS_MODULE, "torch", "pydantic.main", "matplotlib.figure"]
PRELOADED_MODULES += [f"sklearn.{part}" for part in ("datasets", "linear_model", "tree")]
SERVER_START_STAGES = {"plan", "train", "train_end_to_end", "analyse"}  # They import torch.
STAGE_VARIABLE = "DVC_STAGE"  # The only environment variable that differs between stages.
IDLE_TIMEOUT_SECONDS = 30
_STREAMS = [0, 1, 2]
ENABLE_VARIABLE = "TRANSFERABLE_WARM"  # With 0, every stage makes its own imports.


def run_in_fork_server() -> None:
    """Run this script in the server and exit, or else return so that it runs here."""
    if sys.platform != "linux" or os.environ.get(ENABLE_VARIABLE) == "0":
        return
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        dvc = _find_dvc_process()
        address = _build_address(dvc)
        if connection.connect_ex(address) == 0 and _is_same_user(connection):
            sys.exit(_send_stage_request(connection))
    if Path(sys.argv[0]).stem in SERVER_START_STAGES:
        _start_server(address, dvc)
        import_module(_JOBS_MODULE).allow_forks()


def _find_dvc_process() -> psutil.Process:
    """Return the parent process, skipping a shell that has not replaced itself with the stage."""
    parent = psutil.Process(os.getppid())
    return (parent.parent() or parent) if parent.name().endswith("sh") else parent


def _build_address(dvc: psutil.Process) -> str:
    environment = {name: value for name, value in os.environ.items() if name != STAGE_VARIABLE}
    identity = json.dumps([sys.executable, os.getcwd(), environment], sort_keys=True)
    return f"\0{PACKAGE}-{dvc.pid}-{zlib.crc32(identity.encode())}"


def _is_same_user(connection: socket.socket) -> bool:
    """Check the peer's user id, since every user of the machine can reach an abstract socket."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    _, user_id, _ = struct.unpack("iII", credentials)
    return user_id == os.getuid()


def _send_stage_request(connection: socket.socket) -> int | str:
    socket.send_fds(
        connection, [json.dumps([sys.argv, os.environ[STAGE_VARIABLE]]).encode()], _STREAMS
    )
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The child receives Ctrl-C too, and cleans up.
    status = int(connection.recv(16) or -signal.SIGKILL)
    return status if status >= 0 else f"error: the stage was ended by signal {-status}."


def _start_server(address: str, dvc: psutil.Process) -> None:
    gc.disable()  # Imports make many objects and no garbage.
    for name in PRELOADED_MODULES:
        import_module(name)
    gc.freeze()
    gc.enable()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        try:
            listener.bind(address)
        except OSError:
            return
        listener.listen()
        if os.fork() == 0:
            _serve_stages(listener, dvc)


def _serve_stages(listener: socket.socket, dvc: psutil.Process) -> NoReturn:
    """Run stages from `listener` in turn, until `dvc` exits or the idle timeout expires."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for stream in _STREAMS:  # A reader of DVC's output waits until every writer has closed it.
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    idle_seconds = 0
    while dvc.is_running() and idle_seconds < IDLE_TIMEOUT_SECONDS:
        idle_seconds += 1
        if select.select([listener], [], [], 1)[0]:
            idle_seconds = 0
            with listener.accept()[0] as connection:
                if _is_same_user(connection):
                    _run_in_fork(listener, connection)
    os._exit(0)


def _run_in_fork(listener: socket.socket, connection: socket.socket) -> None:
    request, streams, _, _ = socket.recv_fds(connection, 2**16, len(_STREAMS))
    # The child exits without finalising torch, which would cost a quarter of a second.
    child = get_context("fork").Process(
        target=_run_stage_in_child, args=(*json.loads(request), streams, [listener, connection])
    )
    child.start()
    for stream in streams:
        os.close(stream)
    if connection in wait([child.sentinel, connection]):  # DVC's stage process was killed.
        child.kill()
    child.join()
    with suppress(OSError):
        connection.send(str(child.exitcode).encode())


def _run_stage_in_child(
    arguments: list[str], stage: str, streams: list[int], sockets: list[socket.socket]
) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for inherited in sockets:
        inherited.close()
    for descriptor, received in zip(_STREAMS, streams, strict=True):
        os.dup2(received, descriptor)
        os.close(received)
    sys.stdin = os.fdopen(0)  # For a debugger.
    for name in [name for name in sys.modules if name.partition(".")[0] == PACKAGE]:
        del sys.modules[name]
    sys.argv, os.environ[STAGE_VARIABLE] = arguments, stage
    jobs = import_module(_JOBS_MODULE)
    jobs.allow_forks()
    try:
        runpy.run_path(arguments[0], run_name="__main__")
    finally:
        jobs.stop_workers()
