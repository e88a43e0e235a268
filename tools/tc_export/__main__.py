"""Exports a Hugging Face or timm model as STEM.mlir and STEM.safetensors.

Beside them go an input, STEM.inI.npy, and PyTorch's results, STEM.outI.npy.
"""

import argparse
import sys
import wave
from pathlib import Path

from tc_export import ExportError
from tc_export.hub import Request, export_named
from tc_export.weights import FORMATS


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "tools/export.sh", description=__doc__, argument_default=argparse.SUPPRESS
    )
    add = parser.add_argument
    add("name", help="on Hugging Face, as in timm/resnet18.a1_in1k, or a folder")
    add("-o", dest="stem", type=Path, required=True, help="the files' common start")
    add("--weights", choices=FORMATS, help="how matrices are stored (default: f32)")
    add("--text", help="the input of a text model")
    add("--image", type=Path, help="the input of an image model")
    add("--audio", type=Path, help="the input of a speech model: a 16-bit .wav")
    add("--batch", type=positive, help=f"default: {Request.batch}")
    add("--tokens", type=positive, help=f"default: {Request.tokens}")
    add("--image-size", type=positive, help="for timm (default: the model's own)")
    add("--dynamic", action="store_true", help="leave batch and tokens to each call")
    add("--decode", action="store_true", help="one decode step, not the prefill")
    add("--cache", type=positive, help=f"KV positions (default: {Request.cache})")
    return parser


def main() -> int:
    flags = vars(_parser().parse_args())
    stem = flags.pop("stem")
    try:
        inputs, outputs = export_named(Request(**flags), stem)
    except (ExportError, OSError, ValueError, EOFError, wave.Error) as error:
        print(f"tools/export.sh: error: {error}", file=sys.stderr)
        return 1
    print(
        f"wrote {stem}.mlir, {stem}.safetensors, "
        f"{inputs} of {stem}.in*.npy and {outputs} of {stem}.out*.npy"
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
