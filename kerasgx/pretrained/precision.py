"""Whether this machine trains faster in bfloat16."""

import os
from functools import cache
from pathlib import Path

import tensorflow as tf

_INSTRUCTIONS = {"avx512_bf16", "amx_bf16"}


@cache
def training_precision() -> str:
    """The type of a transformer's matrix products in training.

    Only oneDNN uses a processor's bfloat16 instructions. Without them, that type is the slower.
    """
    report = Path("/proc/cpuinfo")
    has_them = report.is_file() and not _INSTRUCTIONS.isdisjoint(report.read_text().split())
    uses_them = os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"
    on_cpu = not tf.config.list_logical_devices("GPU")
    return "bfloat16" if has_them and uses_them and on_cpu else "float32"
