"""The models that are checked and timed, and their inputs. See docs/models.md."""

import dataclasses
import importlib.util
import itertools
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tctest import paths
from tctest.tensors import Array

FOLDER = paths.BUILD / "models"
# Largest error, as a share of the output's largest value.
TOLERANCE = 1e-3

# Under 128 tokens, so that an encoder's mask hides some.
PASSAGE = (
    "The ferry left the harbour an hour before dawn, carrying two lorries, a crate "
    "of hens and the only doctor that the islands had. By the time it cleared the "
    "lighthouse the wind had swung to the north, and the captain slowed the engines "
    "so that the cook could keep the kettle on the stove. Nobody on board was in a "
    "hurry. The doctor read her letters, the drivers slept in their cabs, and a boy "
    "who had never left the mainland stood at the rail and counted the seals that "
    "rose beside the bow to look at him."
)
# Over 128 tokens.
PROMPT = PASSAGE + (
    " At the first island a crowd was waiting on the pier, although the rain had "
    "started again and there was nothing in the hold for any of them. They came "
    "every week, because the ferry brought the news."
)

_MINILM = {"name": "sentence-transformers/all-MiniLM-L6-v2", "text": PASSAGE}
_RESNET18 = {"name": "timm/resnet18.a1_in1k"}
_GPT2 = {"name": "openai-community/gpt2", "text": PROMPT}
_DECODE = {**_GPT2, "decode": True}
# The fields of a tc_export.hub.Request.
REQUESTS: dict[str, dict[str, Any]] = {
    "resnet50": {"name": "timm/resnet50.a1_in1k"},
    "minilm": _MINILM,
    "bert": {"name": "google-bert/bert-base-uncased", "text": PASSAGE},
    "vit": {"name": "google/vit-base-patch16-224"},
    "whisper": {"name": "openai/whisper-tiny"},
    "gpt2_prefill": _GPT2,
    "gpt2_decode": _DECODE,
    "gpt2_decode_bf16": {**_DECODE, "weights": "bf16"},
    "gpt2_decode_i8": {**_DECODE, "weights": "i8"},
    "gpt2_decode_i4": {**_DECODE, "weights": "i4"},
    "resnet18": _RESNET18,
    "minilm_dynamic": {**_MINILM, "dynamic": True},
    "resnet18_small": {**_RESNET18, "image_size": 32},
    "minilm_small": {**_MINILM, "text": "The ferry left before dawn.", "tokens": 12},
    # These two have random weights, and are from models.architectures.
    "unet_small": {"name": "unet", "dtype": "float32"},
    "unet_small_f16": {"name": "unet", "dtype": "float16"},
}
CLASSIFIERS = ["resnet50", "vit", "resnet18", "resnet18_small"]


def _photograph() -> Path:
    """The US Navy's portrait of Grace Hopper, from Matplotlib's sample data."""
    package = importlib.util.find_spec("matplotlib")
    assert package and package.origin
    return Path(package.origin).parent / "mpl-data/sample_data/grace_hopper.jpg"


def request(name: str, folder: Path) -> Any:
    from tc_export.hub import Request  # This imports PyTorch.

    speech = folder / "speech.wav"
    if name == "whisper" and not speech.exists():
        subprocess.run(["espeak-ng", "-w", speech, PASSAGE], check=True)
    return Request(**REQUESTS[name], image=_photograph(), audio=speech)


@dataclasses.dataclass(frozen=True)
class Files:
    """What an export wrote."""

    folder: Path
    name: str

    def path(self, suffix: str) -> Path:
        return self.folder / f"{self.name}.{suffix}"

    def numbered(self, kind: str) -> list[Path]:
        names = (self.path(f"{kind}{i}.npy") for i in itertools.count())
        return list(itertools.takewhile(Path.exists, names))

    def arrays(self, kind: str) -> list[Array]:
        return [np.load(path) for path in self.numbered(kind)]

    def is_current(self) -> bool:
        stamp = self.path("request.json")
        return stamp.exists() and json.loads(stamp.read_text()) == REQUESTS[self.name]


def relative_error(got: Sequence[Array], want: Sequence[Array]) -> float:
    """The worst over the outputs. A NaN or a wrong shape is an infinite error."""
    if [x.shape for x in got] != [x.shape for x in want]:
        return np.inf
    errors = [abs(x - y).max() / abs(y).max() for x, y in zip(got, want, strict=True)]
    return float(np.nan_to_num(errors, nan=np.inf, posinf=np.inf).max())


def _export(files: Files) -> None:
    from tc_export.hub import export_named

    print(f"exporting {files.name}", file=sys.stderr, flush=True)
    stem = files.folder / files.name
    if dtype := REQUESTS[files.name].get("dtype"):
        from models.architectures import export_reduced_unet

        export_reduced_unet(stem, dtype)
    else:
        export_named(request(files.name, files.folder), stem)
    files.path("request.json").write_text(json.dumps(REQUESTS[files.name]))


def exported(name: str, folder: Path, again: bool = False) -> Files:
    files = Files(folder, name)
    if again or not files.is_current():
        folder.mkdir(parents=True, exist_ok=True)
        _export(files)
    return files
