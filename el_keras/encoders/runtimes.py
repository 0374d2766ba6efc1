"""Running a sentence encoder on a batch of short texts: by ONNX Runtime, or else by sentence-transformers."""

import os
import warnings
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from el_keras._checks import optional
from el_keras.encoders.files import ModelFiles, Settings

# Each takes the vectors of one text's tokens, without padding.
_POOLINGS = {
    "cls": lambda tokens: tokens[0],
    "lasttoken": lambda tokens: tokens[-1],
    "max": lambda tokens: tokens.max(axis=0),
    "mean": lambda tokens: tokens.mean(axis=0),
    "mean_sqrt_len_tokens": lambda tokens: tokens.sum(axis=0) / np.sqrt(len(tokens)),
    "weightedmean": lambda tokens: np.average(tokens, axis=0, weights=np.arange(1, len(tokens) + 1)),
}


class Runtime(Protocol):
    """A loaded model. Its tokenizer neither cuts nor pads, and `limit` counts all of a text's tokens."""

    tokenizer: Any
    limit: float
    prompt: str

    def embed(self, texts: list[str]) -> np.ndarray:
        """The vectors of texts that fit the limit with the prompt before them."""


def open_runtime(files: ModelFiles, prompt: str | None) -> Runtime:
    """Load a model; `prompt` replaces its own."""
    try:
        settings = files.settings()
        prompt = settings.prompt if prompt is None else prompt
        graph = files.graph() if settings.complete and set(settings.pooling) <= set(_POOLINGS) else None
        runtime: Runtime = (
            _Onnx(graph, files.folder / "tokenizer.json", settings, prompt)
            if graph
            else _Torch(files, settings, prompt)
        )
        runtime.embed(["a"])
    except (ValueError, MemoryError):
        raise
    except Exception as error:  # ONNX Runtime and tokenizers derive their errors from Exception itself.
        raise ValueError(
            f"The encoder {files.name!r} could not be loaded; its files in {files.folder} are damaged or "
            f"not those of a sentence encoder. Fetch them again, or choose another model. The cause: {error}"
        ) from error
    if not settings.stated:
        warnings.warn(
            f"The encoder {files.name!r} has no modules.json to state its pooling, so a text's vector is "
            "the mean over its tokens, scaled to length 1.",
            stacklevel=2,
        )
    return runtime


def _whole_text_tokenizer(description: str, lower_case: bool) -> Any:
    tokenizers = optional("tokenizers", "encoder")
    tokenizer = tokenizers.Tokenizer.from_str(description)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    if lower_case:
        steps = [tokenizers.normalizers.Lowercase(), tokenizer.normalizer]
        tokenizer.normalizer = tokenizers.normalizers.Sequence([step for step in steps if step is not None])
    return tokenizer


class _Onnx:
    def __init__(self, graph: Path, tokenizer: Path, settings: Settings, prompt: str) -> None:
        onnxruntime = optional("onnxruntime", "encoder")
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # ONNX Runtime does not read this variable by itself; 0 leaves the choice to it.
        threads = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
        self.session = onnxruntime.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])
        self.tokenizer = _whole_text_tokenizer(tokenizer.read_text(encoding="utf-8"), settings.lower_case)
        self.settings, self.prompt = settings, prompt
        self.limit: float = settings.limit
        outputs = {output.name for output in self.session.get_outputs()}
        self.output = sorted(outputs & {"last_hidden_state", "token_embeddings"})[:1]
        if not self.output:
            raise ValueError(
                f"{graph} is not a sentence encoder: expected an output named last_hidden_state or "
                f"token_embeddings; received {sorted(outputs)}."
            )

    def embed(self, texts: list[str]) -> np.ndarray:
        encodings = [self.tokenizer.encode(self.prompt + text) for text in texts]
        lengths = np.array([len(encoding) for encoding in encodings])
        positions = np.tile(np.arange(max(lengths.max(), 1)), (len(texts), 1))
        mask = positions < lengths[:, None]
        ids, types = np.zeros((2, *mask.shape), dtype=np.int64)
        ids[mask] = [token for encoding in encodings for token in encoding.ids]
        types[mask] = [kind for encoding in encodings for kind in encoding.type_ids]
        offered = {
            "input_ids": ids,
            "attention_mask": mask,
            "token_type_ids": types,
            "position_ids": positions,
        }
        inputs = {
            wanted.name: offered[wanted.name].astype(np.int32 if "int32" in wanted.type else np.int64)
            for wanted in self.session.get_inputs()
        }
        tokens = self.session.run(self.output, inputs)[0].astype(np.float32, copy=False)
        vectors = np.zeros((len(texts), len(self.settings.pooling), tokens.shape[2]), dtype=np.float32)
        for row in np.flatnonzero(lengths):
            vectors[row] = [_POOLINGS[mode](tokens[row, : lengths[row]]) for mode in self.settings.pooling]
        vectors = vectors.reshape(len(texts), -1)
        if self.settings.normalise:
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors


class _Torch:
    def __init__(self, files: ModelFiles, settings: Settings, prompt: str) -> None:
        folder = files.safetensors()
        try:
            library = optional("sentence_transformers", "encoder-torch")
        except ValueError as error:
            raise ValueError(f"ONNX Runtime cannot run the encoder {files.name!r}. {error}") from None
        self.model = library.SentenceTransformer(
            str(folder),
            trust_remote_code=False,
            local_files_only=True,
            model_kwargs={"use_safetensors": True},
        )
        tokenizer = getattr(self.model.tokenizer, "backend_tokenizer", self.model.tokenizer)
        self.tokenizer = _whole_text_tokenizer(tokenizer.to_str(), settings.lower_case)
        self.limit: float = self.model.max_seq_length or settings.limit
        self.prompt, self.normalise = prompt, not settings.stated

    def embed(self, texts: list[str]) -> np.ndarray:
        return self.model.encode(
            texts,
            prompt=self.prompt,
            batch_size=len(texts),
            normalize_embeddings=self.normalise,
            show_progress_bar=False,
        )
