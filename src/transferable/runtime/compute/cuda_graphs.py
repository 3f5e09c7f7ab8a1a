"""A training step replayed as one CUDA graph, which removes the overhead of kernel launches."""

import logging
import os
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache

import torch
from torch import Tensor

# The first calls allocate the optimiser's state and the libraries' workspaces.
_WARM_UP_CALL_COUNT = 3
# After a failed capture, torch's allocator may still reference the graph and cannot start another.
# The graph is therefore not freed, and this process attempts no further capture.
_failed_graphs: list[torch.cuda.CUDAGraph] = []


class CudaGraphStep:
    """A callable that captures `step` after a warm-up, and replays it from then on.

    `step` must launch the same kernels on each call and never synchronise with the host. If the
    capture fails, `step` is called eagerly.
    """

    def __init__(self, step: Callable[..., Tensor]):
        self.step, self.call_count = step, 0
        self.graph: torch.cuda.CUDAGraph | None = None
        self.stream: torch.cuda.Stream | None = None
        if os.environ.get("TRANSFERABLE_CUDA_GRAPHS") != "0" and not _failed_graphs:
            # Graphs that run concurrently must be captured on different streams, because a graph
            # retains the library workspace of its stream. The default stream cannot be captured.
            self.stream = torch.cuda.current_stream()
            if self.stream == torch.cuda.default_stream():
                self.stream = _get_side_stream(threading.get_ident(), torch.cuda.current_device())

    def __call__(self, *arguments: Tensor) -> Tensor:
        """Run one step. After the capture, each call overwrites the tensor that it returns."""
        self.call_count += 1
        if self.stream is not None and self.call_count <= _WARM_UP_CALL_COUNT:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                result = self.step(*arguments)
            torch.cuda.current_stream().wait_stream(self.stream)
            return result
        if self.stream is not None and self.call_count == _WARM_UP_CALL_COUNT + 1:
            self._capture_graph(arguments)
        if self.graph is None:
            return self.step(*arguments)
        for buffer, argument in zip(self.input_buffers, arguments, strict=True):
            buffer.copy_(argument)
        self.graph.replay()
        return self.result

    def _capture_graph(self, arguments: Sequence[Tensor]) -> None:
        """Set `graph` on success. A capture runs no kernel, so a failure changes no weight."""
        self.input_buffers = [argument.clone() for argument in arguments]
        generator = torch.cuda.default_generators[torch.cuda.current_device()]
        cuda_rng_state, cpu_rng_state = generator.clone_state(), torch.get_rng_state()
        graph = torch.cuda.CUDAGraph()
        try:
            with (
                torch.cuda.stream(self.stream),  # A failed capture does not restore the stream.
                torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"),
                ExitStack() as stack,
            ):
                # Torch then raises on a synchronisation before CUDA does, which ends the capture
                # cleanly. It warns that this mode is a prototype.
                stack.callback(torch.cuda.set_sync_debug_mode, torch.cuda.get_sync_debug_mode())
                with warnings.catch_warnings(action="ignore"):
                    torch.cuda.set_sync_debug_mode("error")
                self.result = self.step(*self.input_buffers)
            self.graph = graph
        except RuntimeError as error:
            _failed_graphs.append(graph)
            # The generator's state may remain in capture mode, so it is replaced and not rewound.
            generator.graphsafe_set_state(cuda_rng_state)
            torch.set_rng_state(cpu_rng_state)
            message = "CUDA graph capture failed (%s). Training continues without it, more slowly."
            logging.getLogger(__name__).warning(message, str(error).strip().partition("\n")[0])


@cache
def _get_side_stream(thread_id: int, device_index: int) -> torch.cuda.Stream:
    """Return one stream per thread and device. Each new stream leaks a library workspace."""
    return torch.cuda.Stream()
