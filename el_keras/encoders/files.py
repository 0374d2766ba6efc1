"""A sentence encoder's files: where they are, and what they say about its use."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any

from tqdm import tqdm

from el_keras._checks import optional
from el_keras.encoders.graphs import read_graph, weight_files

# Some mirrors of the hub hold only these models' PyTorch weights. The tests hold each export to its original.
_EXPORTS = {"sentence-transformers/all-MiniLM-L6-v2": "Xenova/all-MiniLM-L6-v2"}
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_GRAPHS = ("onnx/model.onnx", "model.onnx")
_MODEL_FILES = (".json", ".txt", ".model", ".jinja", ".safetensors", ".onnx", ".onnx_data", ".data")
_LARGEST_HASHED = 2**23  # bytes
# The settings that ONNX Runtime follows here, or that cannot change a text's tokens.
_FOLLOWED = ("max_seq_length", "do_lower_case", "unpad_inputs", "query_length", "document_length")
_USUAL = {
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
}
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


@dataclass(frozen=True)
class Settings:
    """How a model turns its tokens' vectors into a text's vector."""

    pooling: tuple[str, ...]
    normalise: bool
    limit: int
    prompt: str
    lower_case: bool
    # Whether these fields say everything. They do not for a model with, say, a dense layer after pooling.
    complete: bool
    # Whether the model states them. If it does not, they are the usual ones.
    stated: bool


class _NoBar(tqdm):
    """The hub's client draws a bar even for small files that it already has."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **{**options, "disable": True})


class ModelFiles:
    """A model in a folder or on the hub. A file is downloaded only when it is needed."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        self.name, self.revision = name, revision
        self.on_hub = bool(_HUB_NAME.fullmatch(name))
        if self.on_hub:
            self.folder = self._download("*.json", quiet=True)
            self.revision = self.folder.name
        else:
            self.folder = Path(name)
            if not self.folder.is_dir():
                raise ValueError(
                    f"The encoder's folder {name} does not exist. Give the folder where it is now; "
                    "for a saved model: el.load(path, encoder=folder)."
                )

    def _download(self, *patterns: str, quiet: bool = False) -> Path:
        with self._hub() as hub:
            bar = _NoBar if quiet else None
            return Path(
                hub.snapshot_download(
                    self.name, revision=self.revision, allow_patterns=[*patterns], tqdm_class=bar
                )
            )

    def _has(self, name: str) -> bool:
        """Whether the model has this file, which is then in its folder."""
        if self.on_hub:
            with self._hub() as hub:
                try:
                    hub.hf_hub_download(self.name, name, revision=self.revision)
                except hub.errors.LocalEntryNotFoundError as error:
                    cause = error.__cause__
                    if isinstance(cause, hub.errors.HfHubHTTPError) and cause.response.status_code == 404:
                        return False  # from a mirror, which lacks the hub's header for a missing file
                    # The hub could not be asked. Weights that came earlier still serve, in place of a graph.
                    if name not in _GRAPHS or not self._has_other_weights():
                        raise
                except hub.errors.EntryNotFoundError:
                    return False
        return (self.folder / name).is_file()

    def _has_other_weights(self) -> bool:
        by_torch = any(self.folder.glob("*.safetensors")) and find_spec("sentence_transformers") is not None
        return by_torch or self.name in _EXPORTS or any((self.folder / name).is_file() for name in _GRAPHS)

    def identity(self) -> str:
        """Changes whenever the model does. A large file is known by its size and time, not its content."""
        if self.on_hub:
            return f"{self.name}@{self.revision}"
        digest, paths = hashlib.sha256(), sorted([*self.folder.glob("*"), *self.folder.glob("*/*")])
        graphs = {(self.folder / name).parent for name in _GRAPHS if (self.folder / name).is_file()}
        for path in paths:  # the weights beside a graph may have any name
            if path.is_file() and (path.suffix in _MODEL_FILES or path.parent in graphs):
                size, time = path.stat().st_size, path.stat().st_mtime_ns
                digest.update(f"{path.relative_to(self.folder)!r} {size} ".encode())
                digest.update(path.read_bytes() if size <= _LARGEST_HASHED else str(time).encode())
        return digest.hexdigest()

    @contextmanager
    def _hub(self) -> Iterator[Any]:
        hub = optional("huggingface_hub", "encoder")
        try:
            yield hub
        except Exception as error:  # The hub's errors share no class with those of its HTTP client.
            at = f" at revision {self.revision}" if self.revision else ""
            raise ValueError(
                f"The encoder {self.name!r}{at} is not a folder, is not in the cache, and could not be "
                f"downloaded from Hugging Face ({type(error).__name__}). Check the name and the connection, "
                "or give a folder that holds the model; for a saved model: el.load(path, encoder=folder)."
            ) from error

    def read(self, name: str) -> Any:
        """The content of a JSON file, or an empty dictionary if the model has no such file."""
        path = self.folder / name
        try:
            return json.loads(path.read_bytes()) if path.is_file() else {}
        except ValueError as error:
            raise ValueError(f"The encoder's file {path} is not valid JSON: {error}") from None

    def graph(self) -> Path | None:
        """The ONNX file, if the model has one and the tokenizer that goes with it."""
        if not (self.folder / "tokenizer.json").is_file():
            return None
        for name in _GRAPHS:
            if self._has(name):
                for weights in weight_files(read_graph(self.folder / name)):
                    if not self._has(beside := str(PurePosixPath(name).parent / weights)):
                        raise ValueError(f"The encoder {self.name!r} lacks {beside}, the weights of {name}.")
                return self.folder / name
        return ModelFiles(_EXPORTS[self.name]).graph() if self.name in _EXPORTS else None

    def safetensors(self) -> Path:
        """The folder for sentence-transformers, if the model needs no pickle and no code of its own."""
        if self.on_hub:
            self._download("*.safetensors", "*.txt", "*.model", "*.jinja")
        modules = self.read("modules.json")
        foreign = [module for module in modules if not module["type"].startswith("sentence_transformers.")]
        if foreign or self.read("config.json").get("auto_map"):
            raise ValueError(
                f"The encoder {self.name!r} needs code of its own, which is never run. If you trust it, "
                "load it yourself and pass that object as the encoder."
            )
        folders = [self.folder / module["path"] for module in modules] or [self.folder]
        with_weights = [folders[0], *(folder for folder in folders if any(folder.glob("*.bin")))]
        if not all(any(folder.glob("*.safetensors")) for folder in with_weights):
            raise ValueError(
                f"The encoder {self.name!r} has neither a usable onnx/model.onnx with tokenizer.json, nor "
                "all its weights as safetensors. Pickled weights are never loaded: convert them, or load "
                "the model yourself and pass that object as the encoder."
            )
        return self.folder

    def settings(self) -> Settings:
        """The settings that sentence-transformers stores beside a model."""
        modules = self.read("modules.json")
        if not modules:
            # A bare export carries no settings, but names the model that it was made from.
            original = str(self.read("config.json").get("_name_or_path"))
            if self.on_hub and original != self.name and _same_model(original, self.name):
                return ModelFiles(original).settings()
        kinds = [module["type"].rpartition(".")[2] for module in modules]
        pooling = self.read(f"{modules[1]['path']}/config.json") if kinds[1:2] == ["Pooling"] else {}
        modes = pooling.get("pooling_mode") or [m for flag, m in _POOLING_FLAGS.items() if pooling.get(flag)]
        transformer = self.read("sentence_bert_config.json")
        whole = self.read("config_sentence_transformers.json")
        limits = [
            self.read("tokenizer_config.json").get("model_max_length"),
            self.read("config.json").get("max_position_embeddings"),
        ]
        # A tokenizer without a limit stores 1e30, and a model without one stores -1.
        limit = min((int(limit) for limit in limits if limit and 0 < limit < 1e9), default=512)
        return Settings(
            pooling=(modes,) if isinstance(modes, str) else tuple(modes or ["mean"]),
            normalise=not modules or "Normalize" in kinds,
            limit=transformer.get("max_seq_length") or limit,
            prompt=(whole.get("prompts") or {}).get(whole.get("default_prompt_name")) or "",
            lower_case=bool(transformer.get("do_lower_case")),
            complete=kinds in ([], ["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])
            and all(module["type"].startswith("sentence_transformers.") for module in modules)
            and pooling.get("include_prompt", True)
            and not whole.get("truncate_dim")
            and all(
                not each or each == _USUAL.get(key)
                for key, each in transformer.items()
                if key not in _FOLLOWED
            ),
            stated=bool(modules),
        )


def _same_model(original: str, export: str) -> bool:
    model = original.partition("/")[2]
    return bool(model and _HUB_NAME.fullmatch(original)) and export.partition("/")[2] in (
        model,
        f"{model}-ONNX",
    )
