"""Reads a Llama-style checkpoint as `transformers` saves it, and gives the sizes and the weights
that llama.kiln takes. What that spec cannot compute is refused."""

import json
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16)
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

Tensors = dict[str, NDArray[Any]]

# The only value that llama.kiln implements, and what a missing key means.
SETTINGS = {
    "model_type": ("llama", None),
    "hidden_act": ("silu", "silu"),
    "tie_word_embeddings": (True, False),
    "attention_bias": (False, False),
    "mlp_bias": (False, False),
    "rope_scaling": (None, None),
    "rope_type": ("default", "default"),
}
# The spec's tensors, each joined from these of every layer.
MATRICES = {
    "qkv": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "out": ["self_attn.o_proj"],
    "gate": ["mlp.gate_proj"],
    "up": ["mlp.up_proj"],
    "down": ["mlp.down_proj"],
}
GAINS = {"attention_gain": ["input_layernorm"], "mlp_gain": ["post_attention_layernorm"]}
TYPES = {"BF16": "bf16", "F16": "f16", "F32": "f32"}
EMBEDDING = "model.embed_tokens.weight"


class ModelError(Exception):
    pass


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ModelError(f"{path}: {error}") from None


class Checkpoint:
    def __init__(self, folder: Path):
        path = folder / "config.json"
        config = read_json(path)
        config |= config.get("rope_parameters") or {}
        for key, (wanted, default) in SETTINGS.items():
            if config.get(key, default) != wanted:
                raise ModelError(f"{path}: only {key} = {json.dumps(wanted)} is supported")
        try:
            heads = config["num_attention_heads"]
            key_heads = config.get("num_key_value_heads") or heads
            head_width = config.get("head_dim") or config["hidden_size"] // heads
            self.defines = {
                "L": config["num_hidden_layers"],
                "D": config["hidden_size"],
                "F": config["intermediate_size"],
                "V": config["vocab_size"],
                "G": key_heads,
                "E": head_width,
                "A": (heads + 2 * key_heads) * head_width,
                "EPS": config.get("rms_norm_eps", 1e-6),
                "THETA": config.get("rope_theta", 10000.0),
            }
        except KeyError as key:
            raise ModelError(f"{path}: {key} is missing") from None
        self.positions: int = config.get("max_position_embeddings", 2048)
        self.stop_tokens = np.ravel(config.get("eos_token_id", [])).tolist()
        self.path = folder / "model.safetensors"
        with safe_open(self.path, "numpy") as file:
            stored = file.get_slice(EMBEDDING).get_dtype()
        if stored not in TYPES:
            raise ModelError(f"{self.path}: weights of type {stored} are not supported")
        self.defines["W"] = TYPES[stored]

    def tensor(self, name: str) -> NDArray[Any]:
        with safe_open(self.path, "numpy") as file:  # closing it gives the mapped pages back
            return file.get_tensor(name)

    def stacked(self, parts: list[str]) -> NDArray[Any]:
        layers = [f"model.layers.{n}" for n in range(self.defines["L"])]
        rows = np.concatenate([self.tensor(f"{n}.{part}.weight") for n in layers for part in parts])
        return rows.reshape(len(layers), -1, *rows.shape[1:])

    def weights(self, int8: bool) -> Tensors:
        tensors: Tensors = {name: self.stacked(of).astype(np.float32) for name, of in GAINS.items()}
        tensors["final_gain"] = self.tensor("model.norm.weight").astype(np.float32)
        for name in ["embed", *MATRICES]:
            matrix = self.stacked(MATRICES[name]) if name in MATRICES else self.tensor(EMBEDDING)
            scale = np.ones(matrix.shape[:-1], np.float32)
            tensors[name], tensors[f"{name}_scale"] = quantise(matrix) if int8 else (matrix, scale)
        return tensors


def quantise(matrix: NDArray[Any]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Scales each row so that its largest magnitude is 127."""
    wide = matrix.astype(np.float32)
    scale = np.maximum(wide.max(-1), -wide.min(-1)) / 127
    wide /= np.where(scale > 0, scale, 1)[..., None]
    return np.rint(wide, out=wide).astype(np.int8), scale
