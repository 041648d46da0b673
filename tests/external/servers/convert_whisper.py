"""Downloads the smallest Whisper, and writes it to FOLDER in whisper.cpp's format. Its own converter needs PyTorch.

usage: convert_whisper.py FOLDER
"""

import struct
import sys
import tempfile
from pathlib import Path

import numpy as np

from convert import Checkpoint, Tensor

MODEL = "openai/whisper-tiny"
MAGIC = int.from_bytes(b"ggml", "big")

# The header's sizes, by their names in config.json.
SIZES = ["vocab_size", "max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers"]
SIZES += ["max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers", "num_mel_bins"]

# whisper.cpp keeps OpenAI's own names for the steps of a tensor's path.
STEPS = {
    "layers": "blocks",
    "self_attn": "attn",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn": "cross_attn",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "embed_tokens": "token_embedding",
}
PATHS = {
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "embed_positions.weight": "positional_embedding",
}


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as downloads, (folder / "tiny.bin").open("wb") as file:
        checkpoint = Checkpoint(MODEL, downloads)
        has_half_floats = 1
        file.write(integers(MAGIC, *(checkpoint.config[name] for name in SIZES), has_half_floats))
        filters = np.array(checkpoint.read("preprocessor_config.json")["mel_filters"], np.float32)
        file.write(integers(*filters.shape) + filters.tobytes())
        tokens = vocabulary(checkpoint)
        file.write(integers(len(tokens)) + b"".join(integers(len(token)) + token for token in tokens))
        for name, weights in checkpoint.weights.items():
            if name.startswith("model."):
                file.write(tensor(whisper_name(name), weights))


def vocabulary(checkpoint: Checkpoint) -> list[bytes]:
    """GPT-2's tokenizer writes each byte that is not printable as a character from U+0100 on."""
    unprintable = [byte for byte in range(256) if byte == ord(" ") or not chr(byte).isprintable()]
    table = dict(enumerate(unprintable, 256))
    numbers = checkpoint.read("vocab.json")
    return [token.translate(table).encode("latin-1") for token in sorted(numbers, key=lambda token: numbers[token])]


def whisper_name(name: str) -> str:
    name = ".".join(STEPS.get(step, step) for step in name.split(".")[1:])
    for theirs, ours in PATHS.items():
        name = name.replace(theirs, ours)
    return name


def tensor(name: str, weights: Tensor) -> bytes:
    is_half = weights.ndim > 1 and "positional" not in name
    shape = (1, *weights.shape) if ".conv" in name and weights.ndim == 1 else weights.shape[::-1]
    data = weights.astype(np.float16 if is_half else np.float32).tobytes()
    return integers(len(shape), len(name), is_half, *shape) + name.encode() + data


def integers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
