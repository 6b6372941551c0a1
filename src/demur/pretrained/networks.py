"""The models themselves, on a GPU if there is one. Importing this module imports PyTorch, which takes seconds."""

import json
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from demur._core.errors import InputError, briefly, listed
from demur._core.threads import thread_count
from demur._core.validation import refusing
from demur.pretrained.identity import FIRST_RECIPE, MODULES, Pretrained

_MOST_TOKENS = 512  # the time and memory of a text grow with the square of its tokens
_TEXTS_AT_ONCE = 16  # bounds the memory that all their layers take
_E5 = re.compile(r"intfloat/(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?")
_E5_PROMPT = "query: "  # their cards ask for it where vectors are features, and their files do not name it
_CLASS_TOKENS = ("cls_token", "class_embedding")  # as transformers names these weights
_ROUNDING = 1e-3  # of a vector's length; two runs on a GPU differ by less
_log = logging.getLogger("demur")


class Network(ABC):
    trial: Any  # any item of its medium

    def __init__(self, model: Pretrained) -> None:
        self._model = model
        self._device = _device()

    def vectors(self, items: Sequence[Any]) -> np.ndarray:
        """(items, dimensions). If a GPU fails, as a full or unsupported one does, the processor takes over."""
        if self._device != "cpu":
            try:
                return self._computed(items)
            except Exception as error:
                _log.warning("The model failed on %s, so the processor takes over (%s)", self._device, briefly(error))
                self._device = "cpu"
        with refusing(f"The pretrained model {self._model} failed on these {self._model.medium}s", (Exception,)):
            return self._computed(items)

    @abstractmethod
    def _computed(self, items: Sequence[Any]) -> np.ndarray: ...

    def _check_weights(self, lacking: Collection[str]) -> None:
        """transformers draws at random those that a file lacks. A classifier's often lacks the pooler, which can go."""
        needed = sorted(name for name in lacking if "pooler" not in name.split("."))
        if needed:
            raise InputError(
                f"The pretrained model {self._model} lacks the weights {listed(needed, 3)}. It may need code of its "
                "own, which demur does not run. Choose another."
            )


class TextNetwork(Network):
    """Any model that sentence-transformers loads (Reimers and Gurevych, 2019)."""

    trial = "Some words."

    def __init__(self, model: Pretrained) -> None:
        from sentence_transformers import SentenceTransformer

        super().__init__(model)
        model.check_settings()
        arguments: dict[str, Any] = model.load_arguments
        self._network = SentenceTransformer(model.name, device="cpu", model_kwargs={"dtype": "float32"}, **arguments)
        if _MOST_TOKENS < (self._network.max_seq_length or 0) < np.inf:
            self._network.max_seq_length = _MOST_TOKENS
        self._prompt = None if model.recipe == FIRST_RECIPE else self._prompt_for_features()
        if (inner := self._network.transformers_model) is not None:
            self._check_weights(self._lacking_weights(inner))
            self._prepare_tokeniser()
            if model.recipe != FIRST_RECIPE and self._is_mean_of_bert(inner):
                self._pool_upper_layers(inner.config)

    def _computed(self, items: Sequence[str]) -> np.ndarray:
        """sentence-transformers would batch them by their characters, and spend a fifth of the time on padding."""
        network = self._network.to(self._device)
        texts = np.array(items, dtype=object)
        tokens = texts if network.transformers_model is None else network.tokenizer(items, truncation=True).input_ids
        order = np.argsort([len(one) for one in tokens])
        batches = np.split(texts[order], range(_TEXTS_AT_ONCE, len(texts), _TEXTS_AT_ONCE))
        vectors = [network.encode(list(batch), prompt=self._prompt, show_progress_bar=False) for batch in batches]
        return np.concatenate(vectors)[np.argsort(order)]

    def _is_mean_of_bert(self, inner: Any) -> bool:
        """BERT normalises each layer's output, so they can be averaged. A further module would expect the last one."""
        from sentence_transformers.sentence_transformer.modules import Normalize

        later = [module for module in list(self._network)[1:] if not isinstance(module, Normalize)]
        return inner.config.model_type == "bert" and [getattr(one, "pooling_mode", None) for one in later] == ["mean"]

    def _pool_upper_layers(self, config: Any) -> None:
        """The last layer is trained to keep a text's topic. Those below it also keep its form and its tone."""
        from sentence_transformers.sentence_transformer.modules import WeightedLayerPooling

        config.output_hidden_states = True
        layers = config.num_hidden_layers
        self._network.insert(1, WeightedLayerPooling(config.hidden_size, layers, layer_start=layers // 2 + 1))

    def _prompt_for_features(self) -> str | None:
        """None leaves it to the model's default."""
        prompts = {name.lower(): prompt for name, prompt in self._network.prompts.items()}
        return prompts.get("classification") or (_E5_PROMPT if _E5.fullmatch(self._model.name) else None)

    def _lacking_weights(self, inner: Any) -> Collection[str]:
        """sentence-transformers does not pass this on, so transformers is asked to map the same file once more."""
        modules = self._model.folder / MODULES
        subfolder = json.loads(modules.read_bytes())[0]["path"] if modules.exists() else ""
        _, loading = type(inner).from_pretrained(
            self._model.name,
            config=inner.config,
            subfolder=subfolder,
            output_loading_info=True,
            **self._model.load_arguments,
        )
        return loading["missing_keys"]

    def _prepare_tokeniser(self) -> None:
        tokeniser = self._network.tokenizer
        if len(tokeniser) <= len(tokeniser.all_special_ids) + 1:  # transformers makes one up that knows no word
            raise InputError(
                f"The pretrained model {self._model} lacks the files of its tokenizer. Save or fetch them."
            )
        if tokeniser.pad_token is None:  # as GPT-2's; padding is masked, so any token will do
            tokeniser.pad_token = tokeniser.eos_token or tokeniser.unk_token


class PictureNetwork(Network):
    """Any model of pictures that transformers loads, without its classifying head. Those of timm need that package."""

    trial = Image.radial_gradient("L").convert("RGB")

    def __init__(self, model: Pretrained) -> None:
        super().__init__(model)
        self._processor = transformers.AutoImageProcessor.from_pretrained(model.name, **model.load_arguments)
        network, loading = transformers.AutoModel.from_pretrained(
            model.name, dtype="float32", output_loading_info=True, **model.load_arguments
        )
        self._check_weights(loading["missing_keys"])
        # A picture three pixels high would be misread. timm's own transforms need no telling, and take no options.
        self._options = {} if network.config.model_type == "timm_wrapper" else {"input_data_format": "channels_last"}
        self._network = getattr(network, "vision_model", network)  # CLIP and its like read text too
        self._network.config.mask_ratio = 0.0  # a masked autoencoder would hide most of each picture
        self._has_pooler = not loading["missing_keys"]
        self._has_class_token = any(name.endswith(_CLASS_TOKENS) for name, _ in self._network.named_parameters())

    def _computed(self, items: Sequence[Any]) -> np.ndarray:
        pixels = self._processor(images=list(items), return_tensors="pt", **self._options)
        network = self._network.to(self._device)
        with torch.inference_mode():
            return self._pooled(network(**pixels.to(self._device))).flatten(start_dim=1).cpu().numpy()

    def _pooled(self, output: Any) -> Any:
        """The model's own summary, or its class token, or else the mean over the picture, as its classifier takes."""
        if self._has_pooler and output.get("pooler_output") is not None:
            return output.pooler_output
        states = output.last_hidden_state
        if self._model.recipe == FIRST_RECIPE:
            return states[:, 0]
        if output.get("cls_token_value") is not None:
            return output.cls_token_value
        if states.ndim == 4:  # (pictures, channels, height, width)
            return states.mean(dim=(2, 3))
        return states[:, 0] if self._has_class_token else states.mean(dim=1)


@lru_cache(maxsize=2)  # one for texts and one for pictures, so that each prediction need not load them again
def network_of(model: Pretrained) -> Network:
    _log.info("Loading %s", model)
    rule = f"The pretrained model {model} could not be loaded"
    with _quietly(), refusing(rule, (Exception,)):  # each file of a model has its own reader, with its own errors
        try:
            network = TextNetwork(model) if model.medium == "text" else PictureNetwork(model)
        except ValueError as error:
            if "trust_remote_code" in str(error):  # which is advice that cannot be followed here
                raise InputError(f"{rule}: demur runs no code that comes with a model. Choose another.") from error
            raise
    first, second = (network.vectors([network.trial]) for _ in range(2))
    if np.linalg.norm(first - second) > _ROUNDING * np.linalg.norm(first):
        raise InputError(
            f"The pretrained model {model} gives a {model.medium} another vector each time. Choose another."
        )
    return network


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
