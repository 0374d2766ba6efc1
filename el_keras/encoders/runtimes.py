"""Running a sentence encoder on a batch of short texts: by ONNX Runtime, or else by sentence-transformers."""

import os
import warnings
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from el_keras._checks import optional
from el_keras.encoders.files import ModelFiles, Settings
from el_keras.encoders.graphs import layer_outputs, place_weights, read_graph
from el_keras.encoders.readings import INNER, POOLINGS, VECTOR, as_records, inner_reading, layers_read, unit

_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
_TOKENS = "tokens read"  # a copy of the mask, from which the pooling may take the prompt


class Runtime(Protocol):
    """A loaded model. Its tokenizer neither cuts nor pads, and `limit` counts all of a text's tokens."""

    tokenizer: Any
    limit: float
    prompt: str

    def embed(self, texts: list[str]) -> np.ndarray:
        """The records of texts that fit the limit with the prompt before them."""


def open_runtime(files: ModelFiles, prompt: str | None) -> Runtime:
    """Load a model; `prompt` replaces its own."""
    try:
        settings = files.settings()
        prompt = settings.prompt if prompt is None else prompt
        graph = files.graph() if settings.complete and set(settings.pooling) <= set(POOLINGS) else None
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
        # A graph yields an inner layer once that is listed among its outputs.
        model = read_graph(graph)
        layers, outputs = layer_outputs(model), {output.name for output in model.graph.output}
        self.inner = {name: layers[number] for name, number in layers_read(len(layers)).items()}
        for name in sorted(set(self.inner.values()) - outputs):
            model.graph.output.add(name=name)
        options.add_session_config_entry(_WEIGHTS_FOLDER, place_weights(model, graph))
        self.session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
        self.tokenizer = _whole_text_tokenizer(tokenizer.read_text(encoding="utf-8"), settings.lower_case)
        self.settings, self.prompt = settings, prompt
        self.limit: float = settings.limit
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
        names = list(dict.fromkeys([*self.output, *self.inner.values()]))
        layers = dict(zip(names, self.session.run(names, inputs), strict=True))
        tokens = layers[self.output[0]].astype(np.float32, copy=False)
        vectors = np.zeros((len(texts), len(self.settings.pooling), tokens.shape[2]), dtype=np.float32)
        for row in np.flatnonzero(lengths):
            vectors[row] = [POOLINGS[mode](tokens[row, : lengths[row]]) for mode in self.settings.pooling]
        vectors = vectors.reshape(len(texts), -1)
        readings = {VECTOR: unit(vectors) if self.settings.normalise else vectors}
        for name, output in self.inner.items():
            if (layer := layers[output]).shape == tokens.shape:
                own = [each[:length].astype(np.float32) for each, length in zip(layer, lengths, strict=True)]
                readings[name] = inner_reading(name, own)
        return as_records(readings)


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
        if (network := getattr(self.model[0], "auto_model", None)) is not None:
            network.config.output_hidden_states = True
            self.model[0].register_forward_hook(_keep_inner_layers)

    def embed(self, texts: list[str]) -> np.ndarray:
        found = self.model.encode(
            texts, prompt=self.prompt, batch_size=len(texts), output_value=None, show_progress_bar=False
        )
        vectors = np.array([_plain(each["sentence_embedding"]) for each in found])
        readings = {VECTOR: unit(vectors) if self.normalise else vectors}
        for name in (name for name in INNER if name in found[0]):
            own = [_plain(each[name][each[_TOKENS].bool()]) for each in found]
            readings[name] = inner_reading(name, own)
        return as_records(readings)


def _keep_inner_layers(module: Any, given: Any, features: Any) -> None:
    """Puts the layers that are read where the library hands each text its own rows of them."""
    layers, mask = features.pop("all_layer_embeddings", ())[1:], features.get("attention_mask")
    for name, number in layers_read(len(layers)).items():
        if mask is not None and layers[number].shape[:-1] == mask.shape:
            features[name], features[_TOKENS] = layers[number], mask.clone()


def _plain(tensor: Any) -> np.ndarray:
    return tensor.float().cpu().numpy()
