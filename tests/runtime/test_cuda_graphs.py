"""FakeGraph replay and its fallback, on a fake `torch.cuda` with the real one's failure modes."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch

from transferable.runtime.compute import cuda_graphs
from transferable.runtime.compute.cuda_graphs import CudaGraphStep


class FakeGraph(list):
    def replay(self):
        for kernel in self:
            kernel()


class FakeCuda:
    """A capture records kernels instead of running them. A failed one restores no state."""

    CUDAGraph = FakeGraph

    def __init__(self):
        self.current, self.recording, self.sync_mode, self.captures = self.Stream(), None, 0, 0
        self.random_state, self.default = {"capturing": False}, self.current
        generator = SimpleNamespace(
            clone_state=lambda: dict(self.random_state),
            graphsafe_set_state=lambda state: setattr(self, "random_state", state),
        )
        self.default_generators = [generator]

    def Stream(self):
        return SimpleNamespace(wait_stream=lambda _: None)

    def current_device(self):
        return 0

    def current_stream(self):
        return self.current

    def default_stream(self):
        return self.default

    def get_sync_debug_mode(self):
        return self.sync_mode

    def set_sync_debug_mode(self, mode):
        self.sync_mode = mode

    @contextmanager
    def stream(self, stream):
        previous_stream, self.current = self.current, stream
        try:
            yield
        finally:
            self.current = previous_stream

    @contextmanager
    def graph(self, graph, stream, capture_error_mode):
        previous_stream, self.current, self.recording = self.current, stream, graph
        self.captures += 1
        self.random_state["capturing"] = True
        try:
            yield
        finally:
            self.recording = None
        self.current, self.random_state["capturing"] = previous_stream, False

    def launch(self, kernel):
        assert self.random_state["capturing"] == (self.recording is not None)
        kernel() if self.recording is None else self.recording.append(kernel)


@pytest.fixture
def cuda(monkeypatch):
    monkeypatch.delenv("TRANSFERABLE_CUDA_GRAPHS", raising=False)
    monkeypatch.setattr(cuda_graphs, "_failed_graphs", [])
    with monkeypatch.context() as patch:
        patch.setattr(torch, "cuda", FakeCuda())
        yield torch.cuda
    cuda_graphs._get_side_stream.cache_clear()


def run_steps(cuda, capturable=True):
    """Return the total after each of eight steps, and one random number per eager call."""
    total, draws = torch.zeros(()), []

    def step(amount):
        cuda.launch(lambda: total.add_(amount))
        draw = torch.rand(()).item()
        if cuda.recording is not None and not capturable:
            raise RuntimeError("operation not permitted when stream is capturing")
        draws.append(draw)
        return total

    torch.default_generator.manual_seed(0)
    graph_step = CudaGraphStep(step)
    return [graph_step(amount).item() for amount in torch.arange(8.0)], draws


def test_replayed_steps_match_eager_steps(cuda, monkeypatch):
    totals, draws = run_steps(cuda)
    assert totals == torch.arange(8).cumsum(0).tolist()
    assert len(draws) == 4
    monkeypatch.setenv("TRANSFERABLE_CUDA_GRAPHS", "0")
    eager_totals, draws = run_steps(cuda)
    assert (eager_totals, len(draws), cuda.captures) == (totals, 8, 1)


def test_failed_capture_restores_state_and_warns_once(cuda, monkeypatch, caplog):
    stream = cuda.current
    outcomes = [run_steps(cuda, capturable=False) for _ in range(2)]
    assert cuda.current is stream
    assert (cuda.sync_mode, cuda.captures) == (0, 1)
    [message] = caplog.messages
    assert "operation not permitted" in message
    monkeypatch.setenv("TRANSFERABLE_CUDA_GRAPHS", "0")
    assert outcomes == [run_steps(cuda)] * 2
