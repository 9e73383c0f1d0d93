"""Weights: an ONNX file with a card that says what it is. Loading one runs no code."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

from bathyrestore.errors import InputError

WEIGHTS_FORMAT = 1
CARD_KEY = "bathyrestore"
_UNREADABLE = (ort_errors.InvalidProtobuf, ort_errors.InvalidArgument, ort_errors.Fail)


@dataclass(frozen=True)
class Weights:
    model: bytes
    card: dict[str, Any]

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.model).hexdigest()


def read_weights(path: Path, method: str) -> Weights:
    model = path.read_bytes()
    remedy = f"give a file written by `bathyrestore train {method}`."
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except _UNREADABLE:
        raise InputError(f"{path} is not a whole ONNX file; {remedy}") from None
    card = json.loads(session.get_modelmeta().custom_metadata_map.get(CARD_KEY, "{}"))
    if card.get("method") != method:
        raise InputError(f"{path} holds weights for {card.get('method', 'another tool')}; {remedy}")
    if card["format"] > WEIGHTS_FORMAT:
        raise InputError(f"{path} is from a newer bathyrestore; upgrade to read it.")
    return Weights(model, card)
