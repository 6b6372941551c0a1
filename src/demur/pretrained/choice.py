"""The `embed=` argument: which pretrained model reads texts, and which reads pictures."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from demur._core.errors import Argument, InputError, quoted
from demur.pretrained.identity import Medium, Pretrained, check_installed

Name: TypeAlias = str | os.PathLike[str]
Embed: TypeAlias = bool | Name | Sequence[bool | Name] | None

# All three are small enough for a laptop's processor, need no code of their own, and are under the Apache 2.0 licence.
DEFAULT_MODELS: dict[Medium, str] = {
    "text": "sentence-transformers/all-MiniLM-L6-v2",
    "picture": "facebook/dinov2-small",
}
MODEL_FOR_OTHER_LANGUAGES = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@dataclass(frozen=True, kw_only=True)
class Choice:
    names: tuple[Name, ...]
    takes_defaults: bool  # for a medium that none of those reads

    @classmethod
    def of(cls, embed: Embed) -> Self:
        parts = list(embed) if isinstance(embed, list | tuple) else [embed]
        names = tuple(part for part in parts if not isinstance(part, bool | np.bool_ | None))
        if not all(isinstance(name, str | os.PathLike) and str(name).strip() for name in names):
            raise InputError(Argument("embed"), f" must be True, or a model's name or folder, not {quoted(embed)}.")
        return cls(names=names, takes_defaults=any(part is True or part is np.True_ for part in parts))  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return self.takes_defaults or bool(self.names)

    def models(self, media: set[Medium]) -> dict[Medium, Pretrained]:
        """The models for a table that has these media. A default that it does not need is not downloaded."""
        check_installed()
        models: dict[Medium, Pretrained] = {}
        for model in map(Pretrained.named, self.names):
            if model.medium not in media:
                raise InputError(f"The pretrained model {model.name} reads {model.medium}s, and no column holds any.")
            if models.setdefault(model.medium, model) != model:
                raise InputError(f"{models[model.medium].name} and {model.name} both read {model.medium}s. Choose one.")
        lacking = sorted(media - set(models)) if self.takes_defaults else []
        return models | {medium: Pretrained.named(DEFAULT_MODELS[medium]) for medium in lacking}

    def place_of(self, trained: Pretrained) -> Pretrained:
        """The model that a classifier was trained with, where it is now. One that is named in its stead is refused."""
        # A name on the Hub may have moved on to a later commit since, and still means the one that was used.
        names = [name for name in self.names if str(name).partition("@")[0] != trained.name or "@" in str(name)]
        for model in (Pretrained.named(name, may_download=False) for name in names):
            if model.medium == trained.medium:
                return trained.found_as(model)
        trained.check_present()
        return trained
