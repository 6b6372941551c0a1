"""The models themselves, on a GPU if there is one. Importing this module imports PyTorch, which takes seconds."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
import torch
import transformers

from demur._core.errors import InputError, listed
from demur._core.threads import thread_count
from demur._core.validation import refusing
from demur.pretrained.identity import Pretrained

_MOST_TOKENS = 512  # the time and memory of a text grow with the square of its tokens
_log = logging.getLogger("demur")


class Network(Protocol):
    def vectors(self, items: Sequence[Any]) -> np.ndarray:
        """(items, dimensions)."""


class TextNetwork:
    """Any model that sentence-transformers loads (Reimers and Gurevych, 2019). It batches texts by their length."""

    def __init__(self, model: Pretrained) -> None:
        from sentence_transformers import SentenceTransformer

        arguments: dict[str, Any] = model.load_arguments
        self._model = SentenceTransformer(model.name, device=_device(), model_kwargs={"dtype": "float32"}, **arguments)
        if _MOST_TOKENS < (self._model.max_seq_length or 0) < np.inf:
            self._model.max_seq_length = _MOST_TOKENS

    def vectors(self, items: Sequence[str]) -> np.ndarray:
        return np.asarray(self._model.encode(list(items), show_progress_bar=False))


class PictureNetwork:
    """Any model of pictures that transformers loads, without its classifying head."""

    def __init__(self, model: Pretrained) -> None:
        self._processor = transformers.AutoImageProcessor.from_pretrained(model.name, **model.load_arguments)
        network, loading = transformers.AutoModel.from_pretrained(
            model.name, dtype="float32", output_loading_info=True, **model.load_arguments
        )
        self._network = getattr(network, "vision_model", network).to(_device())  # CLIP and its like read text too
        # Weights that a file lacks are drawn at random. A classifier's file often lacks those of the pooler.
        lacking = sorted(loading["missing_keys"])
        self._has_pooler = not lacking
        if not all(name.startswith("pooler.") for name in lacking):
            raise InputError(f"The pretrained model {model} lacks the weights {listed(lacking, 3)}. Choose another.")

    def vectors(self, items: Sequence[Any]) -> np.ndarray:
        pixels = self._processor(images=list(items), return_tensors="pt", input_data_format="channels_last")
        with torch.inference_mode():
            output = self._network(**pixels.to(_device()))
        has_pooled = self._has_pooler and output.get("pooler_output") is not None
        pooled = output.pooler_output if has_pooled else output.last_hidden_state[:, 0]  # the class token
        return pooled.flatten(start_dim=1).cpu().numpy()


@lru_cache(maxsize=2)  # one for texts and one for pictures, so that each prediction need not load them again
def network_of(model: Pretrained) -> Network:
    _log.info("Loading %s", model)
    rule = f"The pretrained model {model} could not be loaded. demur runs no code that comes with a model"
    with _quietly(), refusing(rule, (Exception,)):  # each file of a model has its own reader, with its own errors
        return TextNetwork(model) if model.medium == "text" else PictureNetwork(model)


@contextmanager
def on_threads(n_jobs: int | None) -> Iterator[None]:
    """None leaves the number to PyTorch."""
    before = torch.get_num_threads()
    torch.set_num_threads(before if n_jobs is None else thread_count(n_jobs))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _device() -> str:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return "cpu" if accelerator is None else accelerator.type


@contextmanager
def _quietly() -> Iterator[None]:
    """Without the bar and the table of unused weights that transformers prints while it loads."""
    settings = transformers.utils.logging
    verbosity = settings.get_verbosity()
    had_bars = settings.is_progress_bar_enabled()
    settings.set_verbosity_error()
    settings.disable_progress_bar()
    try:
        yield
    finally:
        settings.set_verbosity(verbosity)
        if had_bars:
            settings.enable_progress_bar()
