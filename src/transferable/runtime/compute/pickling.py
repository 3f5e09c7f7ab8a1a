"""Pickling of objects fitted on a GPU, such that they also load on a machine without one."""

import copyreg
import io
import pickle
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from transferable.runtime.compute.device import choose_device


class DevicePortableMixin:
    """Unpickle onto the original device type if `choose_device` selects it, else onto the CPU."""

    def _get_tensor_device(self) -> torch.device | None:
        raise NotImplementedError

    def __getstate__(self) -> Any:
        device = self._get_tensor_device()
        if device is None or device.type == "cpu":
            return vars(self).copy()
        pickler = _TensorPickler(buffer := io.BytesIO(), self, device.type)
        pickler.dump(vars(self))
        tensors = [_move_tensor(tensor, "cpu") for tensor in pickler.tensor_indices]
        return _PickledState(device.type, buffer.getvalue(), tensors)

    def __setstate__(self, state: Any) -> None:
        is_pickled = isinstance(state, _PickledState)
        vars(self).update(_TensorUnpickler(state, self).load() if is_pickled else state)


class _PickledState(NamedTuple):
    device_type: str
    attributes: bytes  # A pickle with a persistent id in place of each of `tensors`.
    tensors: list[Tensor]


class _TensorPickler(pickle.Pickler):
    """Collect the tensors on `device_type` at any depth: in layers, networks or bound methods."""

    def __init__(self, file: io.BytesIO, owner: DevicePortableMixin, device_type: str):
        super().__init__(file)
        self.owner, self.device_type = owner, device_type
        self.tensor_indices: dict[Tensor, int] = {}  # Tensors hash by identity.

    def persistent_id(self, obj: Any) -> int | str | None:
        if obj is self.owner:
            return "owner"
        if isinstance(obj, torch.device) and obj.type == self.device_type:
            return "device"
        if isinstance(obj, Tensor) and obj.device.type == self.device_type:
            return self.tensor_indices.setdefault(obj, len(self.tensor_indices))
        return None

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, DevicePortableMixin):  # Its __getstate__ would copy shared tensors.
            return copyreg.__newobj__, (type(obj),), vars(obj)  # type: ignore[attr-defined]
        return NotImplemented


class _TensorUnpickler(pickle.Unpickler):
    def __init__(self, state: _PickledState, owner: DevicePortableMixin):
        super().__init__(io.BytesIO(state.attributes))
        device = choose_device()
        device = device if device.type == state.device_type else torch.device("cpu")
        self.objects: dict[int | str, Any] = {"owner": owner, "device": device}
        self.objects |= {i: _move_tensor(tensor, device) for i, tensor in enumerate(state.tensors)}

    def persistent_load(self, persistent_id: int | str) -> Any:
        return self.objects[persistent_id]


def _move_tensor(tensor: Tensor, device: torch.device | str) -> Tensor:
    moved = tensor.detach().to(device)
    return nn.Parameter(moved, tensor.requires_grad) if isinstance(tensor, nn.Parameter) else moved
