"""The built-in language models, as files of seeded weights. They are for timing, and their text would be noise."""

import tempfile
from pathlib import Path

import gguf
import numpy as np

from tinysweep.config.workloads import GgufDef
from tinysweep.gguf_models.llama import Llama

SHAPES = {"llama_135m": Llama(30, 576, 1536, 9, 3, 64, 49152), "llama_1b": Llama(16, 2048, 8192, 32, 8, 64, 128256)}
POOL = 4096  # quantising is slow, so rows are drawn from this many


def write_seeded(path: Path, llama: Llama, type_name: str) -> None:
    writer, kind, rng = gguf.GGUFWriter(path, "llama"), gguf.GGMLQuantizationType[type_name], np.random.default_rng(0)
    writer.add_context_length(llama.context)
    writer.add_embedding_length(llama.width)
    writer.add_block_count(llama.layers)
    writer.add_feed_forward_length(llama.hidden)
    writer.add_head_count(llama.heads)
    writer.add_head_count_kv(llama.kv_heads)
    writer.add_key_length(llama.head_size)
    writer.add_value_length(llama.head_size)
    writer.add_layer_norm_rms_eps(llama.epsilon)
    writer.add_rope_freq_base(llama.rope_base)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(llama.vocabulary)
    lengths = sorted({shape[1] for shape in llama.shapes.values() if len(shape) == 2})
    pools = {k: gguf.quantize(rng.standard_normal((POOL, k), np.float32) / np.float32(k**0.5), kind) for k in lengths}
    for name, (rows, *length) in llama.shapes.items():
        if length:
            writer.add_tensor(name, pools[length[0]][rng.integers(0, POOL, rows)], raw_dtype=kind)
        else:
            writer.add_tensor(name, rng.uniform(0.5, 1.5, rows).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def path_of(definition: GgufDef) -> Path:
    """A built-in is written anew. A worker's temporary files go when its job ends."""
    if definition.path:
        return definition.path
    write_seeded(path := Path(tempfile.mkdtemp(), "seeded.gguf"), SHAPES[str(definition.model)], definition.type)
    return path
