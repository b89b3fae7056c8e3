"""Stand-in values for tensors that hold no data, for --keep-going.

Triton specializes a kernel on its integer arguments, so a made-up count would often select another
kernel than the real count does. What libraries read is nearly always derived from labels, masks and
lengths, which are small. So operators on such tensors are repeated on the CPU, and an operator that
needs data is run there instead. Values are made up only where none were computed.
"""

from __future__ import annotations

import math
import os
import re
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from .function import calling_line
from .gpu import NeedsGpu, lacks_data

# These limits are in elements. Float arithmetic is most of a model's work, so little of it is
# repeated on the CPU.
_MOST_KEPT = 2**22
_MOST_FLOATS_COMPUTED = 2**18
_MOST_READ = 2**28

# A count of 2 skips no work. It is also not 1 or a multiple of 16, which Triton specializes on.
_MADE_UP_INTEGER = 2

# These operators use only the shape and dtype of their first argument. The gradient that backward()
# starts from is a ones_like.
_IGNORES_FIRST_ARGUMENT = re.compile(r"\w+_like|new_\w+|fill_|zero_|copy_")

_TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep


@dataclass
class _Contents:
    """What one storage holds. Views share a storage, so they see each other's writes."""

    data: torch.Tensor  # all its elements, or a scalar that stands for each if there are too many
    computed: bool  # from the function's own inputs, with nothing made up


class StandInValues(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self._contents: weakref.WeakKeyDictionary[Any, _Contents] = weakref.WeakKeyDictionary()
        self._reads: dict[str, bool] = {}  # each line that read values, and if all were computed

    def notes(self) -> list[str]:
        notes = []
        for line, computed in self._reads.items():
            kind = "values computed on the CPU" if computed else "made-up values"
            notes.append(f"{line} read a tensor, and got {kind}.")
        if notes:
            notes.append(
                "where real values differ from these stand-ins, the program may launch kernels "
                "that were not precompiled."
            )
        return notes

    def forget_outputs(self, arguments: Iterable[Any]) -> None:
        """Forgets the zeros in a buffer that is passed to a kernel.

        No kernel runs, so the buffer would stay zero, and the caller might then skip work.
        """
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            for tensor in _meta_tensors(list(arguments)):
                contents = self._contents.get(tensor.untyped_storage())
                if contents and not contents.data.view(-1).view(torch.uint8).any():
                    self._forget([tensor])

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunction():
            try:
                result = func(*args, **kwargs)
            except RuntimeError as error:
                if func.namespace == "aten" and lacks_data(error):
                    return self._read(func, args, kwargs)
                raise
            self._follow(func, args, kwargs, result)
            return result

    def _read(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Runs an operator that cannot do without data."""
        inputs = _meta_tensors((args, kwargs))
        name = func.overloadpacket.__name__
        largest = max((tensor.numel() for tensor in inputs), default=0)
        if largest > _MOST_READ:
            raise NeedsGpu(f"`{name}` reads {largest} values, which is too many to stand in for")
        computed = self._all_computed(inputs)
        line = calling_line(skipping=_TORCH_FOLDER)
        self._reads[line] = self._reads.get(line, True) and computed
        try:
            result, written = self._run_on_cpu(func, args, kwargs)
        except NotImplementedError:
            raise NeedsGpu(f"`{name}` needs values, and does not run on the CPU") from None

        targets = _written(func, args, kwargs)
        for target, value in zip(targets, written, strict=True):
            if target.is_meta:
                self._store(target.resize_(value.shape), value, computed)
        if kwargs.get("device") == torch.device("cpu"):
            return result

        def as_meta(value: torch.Tensor) -> torch.Tensor:
            for target, copy in zip(targets, written, strict=True):
                if value is copy:
                    return target
            tensor = torch.empty_like(value, device="meta")
            self._store(tensor, value, computed)
            return tensor

        return tree_map_only(torch.Tensor, as_meta, result)

    def _follow(self, func: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        """Repeats on the CPU an operator that has run without data, if that is cheap."""
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return
        inputs = _meta_tensors((args, kwargs))
        written = _written(func, args, kwargs)
        outputs = written or tree_leaves(result)
        kept = _meta_tensors(outputs)
        if not written:  # some operators return a view without saying so
            shared = {tensor.untyped_storage() for tensor in inputs}
            kept = [tensor for tensor in kept if tensor.untyped_storage() not in shared]
        if not kept:
            return
        ignores_first = _IGNORES_FIRST_ARGUMENT.fullmatch(func.overloadpacket.__name__)
        computed = self._all_computed(_meta_tensors(args[1:]) if ignores_first else inputs)
        if not _worth_repeating(func, kept, computed):
            self._forget(kept)
            return

        # One element answers a check such as isnan(x).any() for a tensor of any size.
        sample = any(tensor.numel() > _MOST_KEPT for tensor in (*inputs, *kept))
        try:
            result, written = self._run_on_cpu(func, args, kwargs, sample)
            for output, value in zip(outputs, written or tree_leaves(result), strict=True):
                if any(output is tensor for tensor in kept):
                    self._store(output, value, computed and not sample)
        except (RuntimeError, IndexError, ValueError):
            self._forget(kept)  # the CPU lacks the operator, or a made-up index is out of range

    def _run_on_cpu(
        self, func: Any, args: Any, kwargs: dict[str, Any], sample: bool = False
    ) -> tuple[Any, list[torch.Tensor]]:
        """Gives the result, and the arguments that the operator wrote to."""

        def on_cpu(tensor: torch.Tensor) -> torch.Tensor:
            if sample:
                shape = [min(size, 1) for size in tensor.shape]
                tensor = tensor.as_strided(shape, tensor.stride())
            return self._load(tensor) if tensor.is_meta else tensor

        args, kwargs = tree_map_only(torch.Tensor, on_cpu, (args, kwargs))
        if kwargs.get("device"):
            kwargs["device"] = torch.device("cpu")
        return func(*args, **kwargs), _written(func, args, kwargs)

    def _all_computed(self, tensors: list[torch.Tensor]) -> bool:
        found = [self._contents.get(tensor.untyped_storage()) for tensor in tensors]
        return all(contents and contents.computed for contents in found)

    def _load(self, tensor: torch.Tensor) -> torch.Tensor:
        contents = self._contents.get(tensor.untyped_storage())
        if contents and contents.data.dim() == 0:
            return contents.data.to(tensor.dtype).expand(tensor.shape).clone()
        if contents and contents.data.nbytes == tensor.untyped_storage().nbytes():
            return _view_like(contents.data, tensor)
        return _made_up(tensor.shape, tensor.dtype)

    def _store(self, tensor: torch.Tensor, value: torch.Tensor, computed: bool) -> None:
        storage = tensor.untyped_storage()
        count = storage.nbytes() // tensor.element_size()
        if not value.numel():
            self._contents.setdefault(storage, _Contents(value.flatten(), computed))
        elif count > _MOST_KEPT:
            self._contents[storage] = _Contents(value.flatten()[0].clone(), computed=False)
        else:
            contents = self._contents.get(storage)
            if not contents or contents.data.nbytes != storage.nbytes():
                contents = _Contents(_made_up([count], tensor.dtype), computed=False)
            _view_like(contents.data, tensor).copy_(value)
            contents.computed = computed and (contents.computed or tensor.numel() == count)
            self._contents[storage] = contents

    def _forget(self, tensors: list[torch.Tensor]) -> None:
        for tensor in tensors:
            self._contents.pop(tensor.untyped_storage(), None)


def _worth_repeating(func: Any, outputs: list[torch.Tensor], inputs_computed: bool) -> bool:
    if func.namespace != "aten" or "empty" in func.name():
        return False
    largest = max(tensor.numel() for tensor in outputs)
    if all(tensor.is_floating_point() or tensor.is_complex() for tensor in outputs):
        return inputs_computed and largest <= _MOST_FLOATS_COMPUTED
    return largest <= _MOST_KEPT or torch.Tag.pointwise in func.tags


def _made_up(shape: Iterable[int], dtype: torch.dtype) -> torch.Tensor:
    """Makes up values. Floats are finite and vary, so checks pass and every expert is routed to."""
    size = tuple(shape)
    if dtype.is_floating_point or dtype.is_complex:
        generator = torch._C.Generator().manual_seed(0)
        values = torch.empty(math.prod(size), dtype=torch.float32, device="cpu")
        return values.uniform_(0.5, 1, generator=generator).to(dtype).view(size)
    return torch.full(size, _MADE_UP_INTEGER, dtype=dtype, device="cpu")


def _view_like(data: torch.Tensor, tensor: torch.Tensor) -> torch.Tensor:
    return data.view(tensor.dtype).as_strided(
        tensor.shape, tensor.stride(), tensor.storage_offset()
    )


def _meta_tensors(tree: Any) -> list[torch.Tensor]:
    """Sparse tensors have no storage of their own to follow."""
    return [
        leaf
        for leaf in tree_leaves(tree)
        if isinstance(leaf, torch.Tensor) and leaf.is_meta and leaf.layout == torch.strided
    ]


def _written(func: Any, args: Any, kwargs: dict[str, Any]) -> list[torch.Tensor]:
    written = []
    for index, argument in enumerate(func._schema.arguments):
        if argument.alias_info and argument.alias_info.is_write:
            written.append(args[index] if index < len(args) else kwargs.get(argument.name))
    return [leaf for leaf in tree_leaves(written) if isinstance(leaf, torch.Tensor)]
