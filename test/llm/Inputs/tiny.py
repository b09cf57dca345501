"""Runs examples/llm on a tiny random model, made in the folder given, against NumPy."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file
from scipy import special
from tokenizers import Tokenizer, models, pre_tokenizers

LAYERS, WIDTH, HEADS, KEY_HEADS, HEAD_WIDTH, HIDDEN, WORDS = 2, 44, 6, 2, 10, 75, 203
CONFIG = {
    "model_type": "llama",
    "tie_word_embeddings": True,
    "num_hidden_layers": LAYERS,
    "hidden_size": WIDTH,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KEY_HEADS,
    "head_dim": HEAD_WIDTH,
    "intermediate_size": HIDDEN,
    "vocab_size": WORDS,
    "rms_norm_eps": 1e-3,
    "rope_theta": 500,
    "max_position_embeddings": 200,
}
LAYER = {
    "input_layernorm": (WIDTH,),
    "self_attn.q_proj": (HEADS * HEAD_WIDTH, WIDTH),
    "self_attn.k_proj": (KEY_HEADS * HEAD_WIDTH, WIDTH),
    "self_attn.v_proj": (KEY_HEADS * HEAD_WIDTH, WIDTH),
    "self_attn.o_proj": (WIDTH, HEADS * HEAD_WIDTH),
    "post_attention_layernorm": (WIDTH,),
    "mlp.gate_proj": (HIDDEN, WIDTH),
    "mlp.up_proj": (HIDDEN, WIDTH),
    "mlp.down_proj": (WIDTH, HIDDEN),
}
folder = Path(sys.argv[1], "tiny model")
random = np.random.default_rng(0)


def make_model() -> dict[str, Any]:
    shapes = {"embed_tokens": (WORDS, WIDTH), "norm": (WIDTH,)}
    shapes |= {f"layers.{n}.{name}": shape for n in range(LAYERS) for name, shape in LAYER.items()}
    weights = {
        name: random.normal(len(shape) == 1, 0.2, shape).astype(ml_dtypes.bfloat16)
        for name, shape in shapes.items()
    }
    folder.mkdir(parents=True)
    named = {f"model.{name}.weight": value for name, value in weights.items()}
    save_file(named, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG))
    template = "w1 {{ messages[0].content }}{% if add_generation_prompt %} w2{% endif %}"
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
    tokenizer = Tokenizer(models.WordLevel({f"w{n}": n for n in range(WORDS)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return {name: value.astype(np.float32) for name, value in weights.items()}


def rounded_to_8_bits(w: Any) -> Any:
    scale = abs(w).max(-1, keepdims=True) / 127
    return np.rint(w / scale) * scale if w.ndim == 2 else w


def norm(x: Any, gain: Any) -> Any:
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-3) * gain


def rotate(x: Any) -> Any:
    half = HEAD_WIDTH // 2
    turn = np.exp(1j * np.outer(np.arange(len(x)), 500 ** -(np.arange(half) / half)))
    z = (x[..., :half] + 1j * x[..., half:]) * turn[:, None]
    return np.concatenate([z.real, z.imag], -1)


def logits_after_each(weights: dict[str, Any], tokens: list[int]) -> Any:
    x = weights["embed_tokens"][tokens].astype(np.float64)
    for layer in range(LAYERS):
        gain, wq, wk, wv, wo, mlp_gain, gate, up, down = (
            weights[f"layers.{layer}.{name}"] for name in LAYER
        )
        q, k, v = ((norm(x, gain) @ w.T).reshape(len(x), -1, HEAD_WIDTH) for w in (wq, wk, wv))
        k, v = (each.repeat(HEADS // KEY_HEADS, 1) for each in (k, v))
        score = np.einsum("the,she->hts", rotate(q), rotate(k)) / np.sqrt(HEAD_WIDTH)
        share = special.softmax(np.where(np.tri(len(x)), score, -np.inf), -1)
        x += np.einsum("hts,she->the", share, v).reshape(len(x), -1) @ wo.T
        a, b = (norm(x, mlp_gain) @ w.T for w in (gate, up))
        x += (a * special.expit(a) * b) @ down.T
    return norm(x, weights["norm"]) @ weights["embed_tokens"].T


def words(tokens: list[int]) -> str:
    return " ".join(f"w{n}" for n in tokens)


def generate(*arguments: str, status: int = 0) -> str:
    script = Path(__file__).parents[3] / "examples/llm/generate.py"
    command = [sys.executable, "-B", script, "--model", folder, "--cache", folder / "cache"]
    done = subprocess.run([*command, *kind, *arguments], capture_output=True, text=True)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done.stderr if status else done.stdout


kind = sys.argv[2:]
weights = make_model()
if kind == ["--int8"]:
    weights = {name: rounded_to_8_bits(value) for name, value in weights.items()}

# The first prompt takes a whole batch and then a thin one.
for length in [128, 9]:
    message = random.integers(WORDS, size=length).tolist()
    report = json.loads(generate(words(message), "--tokens", "12", "--json"))
    tokens = report["tokens"]
    assert report["prompt"] == [1, *message, 2] and len(set(tokens)) > 3, report
    logits = logits_after_each(weights, report["prompt"] + tokens[:-1])[-12:]
    assert tokens == logits.argmax(1).tolist()
    np.testing.assert_allclose(report["logits"], logits.max(1), rtol=1e-4)

assert generate(words([1, *message, 2]), "--raw", "--tokens", "12") == words(tokens) + "\n"
assert "limit of 200" in generate("w3", "--tokens", "198", status=1)
(folder / "config.json").write_text(json.dumps(CONFIG | {"rope_scaling": {"factor": 2}}))
assert "only rope_scaling = null" in generate("w3", status=1)
