"""Components for NVFlare. They need the `nvflare` extra."""

from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import NDArray

from typednn._errors import WeightsError
from typednn._weights.arrays import apply_weights, extract_weights
from typednn._weights.names import match_names
from typednn._weights.state import ModelState, quoted
from typednn._weights.values import as_numpy, as_tensor

try:
    from nvflare.apis.fl_context import FLContext
    from nvflare.app_opt.pt.he_model_reader_writer import HEPTModelReaderWriter as _Original
    from nvflare.security.logging import secure_format_exception
except ModuleNotFoundError as error:
    if (error.name or "").partition(".")[0] != "nvflare":
        raise
    raise ModuleNotFoundError("typednn.nvflare needs NVFlare; pip install nvflare", name="nvflare") from error

__all__ = ["HEPTModelReaderWriter"]


class HEPTModelReaderWriter(_Original):
    """A drop-in for NVFlare's class of this name that rounds integer buffers and never half writes a model."""

    def extract_model(
        self, network: torch.nn.Module, multi_processes: bool, model_vars: Mapping[str, Any], fl_ctx: FLContext | None
    ) -> dict[str, NDArray[Any]]:
        """Every weight as an array that shares no memory with the model. A failure is NVFlare's `ValueError`."""
        try:
            return extract_weights(_inner(network, multi_processes))
        except WeightsError as error:
            raise ValueError(self._failure("extract_model", error)) from error

    def apply_model(
        self,
        network: torch.nn.Module,
        multi_processes: bool,
        model_params: Mapping[str, Any],
        fl_ctx: FLContext | None,
        options: Any = None,
    ) -> list[Any]:
        """Writes flat or shaped values into the model, and returns those used, reshaped, in `state_dict` order.

        Any failure is a `WeightsError`, which is a `RuntimeError`, and leaves the model as it was.
        """
        try:
            model = _inner(network, multi_processes)
            if not isinstance(model_params, Mapping):
                raise TypeError(f"model_params must map names to values, but got {type(model_params).__name__}")
            # NVFlare takes an empty update for a round without changes.
            if not model_params:
                return []
            # It also passes over the names that the model lacks, unless there are no others.
            known = match_names(model_params, ModelState(model).names)
            unknown = [name for name in model_params if name not in known]
            apply_weights(model, {name: model_params[name] for name in known} or model_params)
        except Exception as error:
            raise WeightsError(self._failure("apply_model", error)) from error
        if unknown:
            self.logger.warning("Ignored weights that are not in the model: %s", quoted(unknown))
        return _used_values(ModelState(model), model_params)

    def _failure(self, method: str, error: Exception) -> str:
        return f"{type(self).__name__} {method} Exception: {secure_format_exception(error)}"


def _inner(network: torch.nn.Module, multi_processes: bool) -> torch.nn.Module:
    if not multi_processes:
        return network
    if not isinstance(module := getattr(network, "module", None), torch.nn.Module):
        raise WeightsError(f'multi_processes is set, but {type(network).__name__} has no "module"')
    return module


def _used_values(state: ModelState, params: Mapping[str, Any]) -> list[Any]:
    given = {name: params[key] for key, name in match_names(params, state.names).items()}
    return [_reshaped(given[name], state.tensors.get(name)) for name in state.names if name in given]


def _reshaped(value: object, target: torch.Tensor | None) -> object:
    """A tensor stays a tensor and anything else becomes an array, as in NVFlare."""
    if target is None:
        return value
    tensor = as_tensor(value).reshape(target.shape)
    return tensor if isinstance(value, torch.Tensor) else as_numpy(tensor)
