"""Networks to and from ONNX. One file serves for running and for fine-tuning."""

import json
import logging
import warnings
from collections.abc import Mapping
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from bathyrestore.io.weights import CARD_KEY, WEIGHTS_FORMAT


def to_onnx(network: nn.Module, example: tuple[Tensor, ...], card: Mapping[str, Any]) -> bytes:
    """The example's batch size, height and width may all vary."""
    free = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    network = network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            network, example, dynamic_shapes=[free] * len(example), opset_version=18, verbose=False
        )
    model = program.model_proto  # type: ignore[union-attr]
    graph = model.graph
    for part in (graph, *graph.node, *graph.value_info, *graph.input, *graph.output):
        part.ClearField("metadata_props")  # they hold this computer's file paths
    onnx.helper.set_model_props(model, {CARD_KEY: json.dumps({"format": WEIGHTS_FORMAT, **card})})
    return model.SerializeToString()


def load_parameters(network: nn.Module, model: bytes) -> None:
    stored = {tensor.name: tensor for tensor in onnx.load_from_string(model).graph.initializer}
    arrays = {name: onnx.numpy_helper.to_array(stored[name]) for name in network.state_dict()}
    network.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
