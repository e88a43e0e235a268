"""Models by name, from Hugging Face or a folder, each with an input for it."""

import dataclasses
import wave
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import torch
import transformers

from tc_export.decoder import Decode, Decoder, Prefill
from tc_export.lowering import ExportError
from tc_export.program import export

# The heads that are kept. Without one, the result is the last hidden state.
_HEADS = {
    "ForImageClassification": "AutoModelForImageClassification",
    "ForSequenceClassification": "AutoModelForSequenceClassification",
    "ForTokenClassification": "AutoModelForTokenClassification",
    "ForCTC": "AutoModelForCTC",
    "ForCausalLM": "AutoModelForCausalLM",
    "LMHeadModel": "AutoModelForCausalLM",
}


@dataclasses.dataclass(frozen=True)
class Request:
    """The command's flags."""

    name: str
    text: str = "A compiler turns a model into one file."
    image: Path | None = None
    audio: Path | None = None
    batch: int = 1
    tokens: int = 128
    image_size: int | None = None
    dynamic: bool = False
    decode: bool = False
    cache: int = 256
    weights: str = "f32"


@dataclasses.dataclass(frozen=True)
class Example:
    model: torch.nn.Module
    inputs: Sequence[torch.Tensor]
    free_dimensions: Sequence[int] = ()  # of every input: those that may be dynamic

    def run(self, weights: dict[str, torch.Tensor]) -> list[torch.Tensor]:
        """The result with those weights replaced, then the updated inputs."""
        inputs = tuple(x.clone() for x in self.inputs)
        versions = [x._version for x in inputs]
        with torch.no_grad():
            result = torch.func.functional_call(self.model, weights, inputs)
        pairs = zip(inputs, versions, strict=True)
        return [result, *(x for x, version in pairs if x._version != version)]


class _Positional(torch.nn.Module):  # type: ignore[misc]
    """Takes a model's named inputs in order, and gives its first output."""

    def __init__(self, model: Any, names: Sequence[str]) -> None:
        super().__init__()
        self.model, self._names = model, names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self._names, inputs, strict=True)))[0]


def _image(request: Request) -> Any:
    if request.image:
        return PIL.Image.open(request.image).convert("RGB")
    return PIL.Image.radial_gradient("L").convert("RGB")


def _audio(request: Request, rate: int) -> Any:
    if not request.audio:
        return np.sin(np.arange(rate) * (2 * np.pi * 440 / rate))
    with wave.open(str(request.audio)) as file:
        if file.getsampwidth() != 2:
            raise ExportError(f"{request.audio}: expected 16-bit samples")
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 2**15
        mono = samples.reshape(-1, file.getnchannels()).mean(axis=1)
        times = np.arange(0, len(mono), file.getframerate() / rate)
    return np.interp(times, np.arange(len(mono)), mono)


def _repeated(x: torch.Tensor, batch: int) -> torch.Tensor:
    return x.expand(batch, *x.shape[1:]).clone()


def _timm_example(request: Request) -> Example:
    import timm  # Slow to import, and only these models need it.

    model = timm.create_model(f"hf-hub:{request.name}", pretrained=True).eval()
    config = timm.data.resolve_model_data_config(model)
    if request.image_size:
        config["input_size"] = (3, request.image_size, request.image_size)
    pixels = timm.data.create_transform(**config)(_image(request))
    return Example(model, [_repeated(pixels[None], request.batch)], [0])


def _encoder_inputs(request: Request, main_input: str) -> dict[str, torch.Tensor]:
    if main_input == "input_ids":
        tokenizer = transformers.AutoTokenizer.from_pretrained(request.name)
        options = {"padding": "max_length", "truncation": True, "return_tensors": "pt"}
        made = tokenizer(request.text, max_length=request.tokens, **options)
        return {name: made[name] for name in ("input_ids", "attention_mask")}
    if main_input == "pixel_values":
        processor = transformers.AutoImageProcessor.from_pretrained(request.name)
        made = processor(_image(request), return_tensors="pt")
    else:
        extractor = transformers.AutoFeatureExtractor.from_pretrained(request.name)
        rate = extractor.sampling_rate
        made = extractor(_audio(request, rate), sampling_rate=rate, return_tensors="pt")
    return {main_input: made[main_input]}


def _decoder_example(request: Request, model: Any) -> Example:
    """The prompt is the text, repeated or cut to length."""
    if request.tokens + request.decode > request.cache:
        raise ExportError(
            f"a cache of {request.cache} is too short for "
            f"{request.tokens + request.decode} tokens"
        )
    text = transformers.AutoTokenizer.from_pretrained(request.name)(request.text)
    prompt = torch.tensor(
        np.resize(text["input_ids"], request.tokens), dtype=torch.long
    )
    prompt = _repeated(prompt[None], request.batch)
    with torch.no_grad():
        logits, *states = Decoder(model).extend(prompt)
    room = (0, 0, 0, request.cache - request.tokens)
    cache = [torch.nn.functional.pad(x, room).contiguous() for x in states]
    if not request.decode:
        return Example(Prefill(model).eval(), [prompt, *map(torch.zeros_like, cache)])
    token, position = logits.argmax(-1, keepdim=True), torch.tensor(request.tokens)
    return Example(Decode(model).eval(), [token, position, *cache])


def _transformers_example(request: Request) -> Example:
    config = transformers.AutoConfig.from_pretrained(request.name)
    limit = getattr(config, "max_position_embeddings", None)
    if limit and request.tokens + request.decode > limit:
        raise ExportError(f"{request.name} takes at most {limit} tokens")
    (architecture, *_) = config.architectures or [""]
    heads = (auto for head, auto in _HEADS.items() if architecture.endswith(head))
    auto = next(heads, "AutoModel")
    model = getattr(transformers, auto).from_pretrained(request.name, dtype="float32")
    if auto == "AutoModelForCausalLM":
        return _decoder_example(request, model)
    if config.is_encoder_decoder:
        model = model.get_encoder()
    inputs = _encoder_inputs(request, model.main_input_name)
    return Example(
        _Positional(model, [*inputs]).eval(),
        [_repeated(x, request.batch) for x in inputs.values()],
        [0, 1] if "input_ids" in inputs else [0],
    )


def load(request: Request) -> Example:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    is_timm = request.name.startswith("timm/")
    if request.image_size and not is_timm:
        raise ExportError("--image-size is for timm models")
    example = _timm_example(request) if is_timm else _transformers_example(request)
    if request.decode and not isinstance(example.model, Decode):
        raise ExportError("--decode is for causal language models")
    if request.dynamic and not example.free_dimensions:
        raise ExportError("--dynamic is not for causal language models")
    return example


def export_named(request: Request, stem: Path) -> tuple[int, int]:
    """Writes STEM.inI.npy and PyTorch's STEM.outI.npy too, and gives their counts."""
    example = load(request)
    traced, dynamic_shapes = example.inputs, None
    if request.dynamic:
        # torch.export takes an extent of 1 for a constant.
        traced = [torch.cat([x, x]) for x in example.inputs]
        dynamic_shapes = torch.export.ShapesCollection()
        for x in traced:
            free = example.free_dimensions
            dynamic_shapes[x] = dict.fromkeys(free, torch.export.Dim.DYNAMIC)
        dynamic_shapes = dynamic_shapes.dynamic_shapes(example.model, tuple(traced))
    rounded = export(
        example.model,
        traced,
        stem,
        dynamic_shapes=dynamic_shapes,
        weights=request.weights,
    )
    outputs = example.run(rounded)
    for kind, tensors in ("in", example.inputs), ("out", outputs):
        for i, x in enumerate(tensors):
            np.save(f"{stem}.{kind}{i}.npy", x.contiguous().numpy())
    return len(example.inputs), len(outputs)
