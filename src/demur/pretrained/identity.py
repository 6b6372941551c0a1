"""Which pretrained model is meant, exactly: a name on the Hugging Face Hub and a commit, or a folder's checksum."""

import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, Self, TypeAlias

import numpy as np

from demur._core.errors import Argument, InputError, listed, quoted
from demur._core.pictures import Scale
from demur._core.validation import refusing

Medium = Literal["text", "picture"]

_OF_A_FOLDER = "sha256:"  # how a folder's revision begins
# Only a model of pictures has one of these in its config. The last is timm's.
_PICTURE_SETTINGS = {"image_size", "num_channels", "vision_config", "backbone_config", "pretrained_cfg"}
# sentence-transformers does without any of these that it cannot get, and then gives other vectors.
MODULES = "modules.json"
_TOKENISER_SETTINGS = ("tokenizer_config.json",)
_TEXT_SETTINGS = (MODULES, "sentence_bert_config.json", "config_sentence_transformers.json", *_TOKENISER_SETTINGS)
_LIBRARIES = ("huggingface_hub", "platformdirs", "sentence_transformers", "torch", "transformers")

# How an item becomes a vector. A change needs a new name, since a saved classifier keeps the one it was trained with.
# The first has no prompt, reads only the last layer, stretches each deep picture alone, and takes a picture's first
# token whatever that stands for.
FIRST_RECIPE = "first-token"
RECIPES = (FIRST_RECIPE, "prompted-and-pooled")

Name: TypeAlias = str | os.PathLike[str]
Embed: TypeAlias = bool | Name | Sequence[bool | Name] | None

# All three are small enough for a laptop's processor, need no code of their own, and have an MIT or Apache 2.0 licence.
DEFAULT_MODELS: dict[Medium, str] = {
    "text": "intfloat/e5-small-v2",  # Wang and others (2022)
    "picture": "facebook/dinov2-small",
}
MODEL_FOR_OTHER_LANGUAGES = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@dataclass(frozen=True, kw_only=True)
class Pretrained:
    medium: Medium
    name: str  # on the Hub, or a folder's absolute path
    revision: str
    recipe: str = RECIPES[-1]
    scale: Scale | None = None  # of the column that it reads; None until it has seen one
    may_download: bool = False  # only a model that the user has just asked for; it is not saved

    @classmethod
    def named(cls, name: str | os.PathLike[str], *, may_download: bool = True) -> Self:
        """A folder, or NAME or NAME@REVISION on the Hub. A copy that is already on this machine is not updated."""
        check_installed()
        folder = Path(name).expanduser()
        if os.path.isdir(folder):  # noqa: PTH112 (`is_dir` raises for a name that is too long)
            folder = folder.resolve()
            return cls(medium=_medium_in(folder), name=str(folder), revision=_folder_revision(folder))
        repository, _, revision = str(name).partition("@")
        snapshot = _snapshot(repository, revision or None, may_download=may_download)
        return cls(medium=_medium_in(snapshot), name=repository, revision=snapshot.name, may_download=may_download)

    @property
    def is_folder(self) -> bool:
        return self.revision.startswith(_OF_A_FOLDER)

    @property
    def folder(self) -> Path:
        """Where its files are."""
        return (
            Path(self.name) if self.is_folder else _snapshot(self.name, self.revision, may_download=self.may_download)
        )

    @property
    def load_arguments(self) -> dict[str, object]:
        """For `from_pretrained` and its like. Code that comes with a model is never run."""
        revision = None if self.is_folder else self.revision
        return {"revision": revision, "local_files_only": not self.may_download, "trust_remote_code": False}

    def check_present(self) -> None:
        """Refuse to go on unless this very model is at hand."""
        check_installed()
        if not self.is_folder:
            _snapshot(self.name, self.revision, may_download=self.may_download)
        elif Path(self.name).is_dir():
            self.found_as(Pretrained.named(self.name))
        else:
            raise InputError(
                f"The pretrained model in {self.name} has gone. Name its new folder with --embed-model, or in "
                "Python with set_params(embed=FOLDER)."
            )

    def check_settings(self) -> None:
        """The Hub's cache may hold only part of a model, as it does after another library has used it."""
        from huggingface_hub import snapshot_download

        if self.may_download and self._unknown_settings():
            with suppress(OSError, ValueError):  # the refusal below says what to do
                snapshot_download(self.name, revision=self.revision, allow_patterns=list(_TEXT_SETTINGS))
        if unknown := self._unknown_settings():
            raise InputError(
                f"Only part of the pretrained model {self} is on this machine, without {listed(unknown)}. Fetch the "
                f"rest with: hf download {self.name} --revision {self.revision}"
            )

    def _unknown_settings(self) -> list[str]:
        """The files that are not in the Hub's cache, and that the model is not known to lack."""
        from huggingface_hub import get_cached_repo_tree, try_to_load_from_cache
        from huggingface_hub.errors import CachedRepoTreeNotFoundError

        if self.is_folder or self.medium != "text":
            return []
        cached = {name: try_to_load_from_cache(self.name, name, revision=self.revision) for name in _TEXT_SETTINGS}
        try:
            possible = [file.path for file in get_cached_repo_tree(self.name, revision=self.revision)]
        except CachedRepoTreeNotFoundError:  # the cache may still have noted that there is no such file
            possible = list(_TEXT_SETTINGS if isinstance(cached[MODULES], str | None) else _TOKENISER_SETTINGS)
        return [name for name, file in cached.items() if file is None and name in possible]

    def found_as(self, other: "Pretrained") -> Self:
        """This model in another place."""
        if other.revision != self.revision:
            raise InputError(
                f"This classifier was trained with the pretrained model {self}, and cannot read the vectors of "
                f"{other}. Put the first one back, or train again."
            )
        return replace(self, name=other.name)

    def __str__(self) -> str:
        return f"{self.name} (revision {self.revision.removeprefix(_OF_A_FOLDER)[:12]})"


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


def check_installed() -> None:
    if not all(map(find_spec, _LIBRARIES)):
        raise InputError("Pretrained models need the embed extra. In demur's folder: pip install '.[embed]'.")


def _snapshot(repository: str, revision: str | None, *, may_download: bool) -> Path:
    """The folder in the Hub's cache that has this model's config. It is named after the commit."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    absent = f"{quoted(repository)} is not a folder, and no model of that name could be had from the Hugging Face Hub"
    with refusing(absent, (OSError, ValueError)):
        config = try_to_load_from_cache(repository, "config.json", revision=revision)
        if not isinstance(config, str) and may_download:
            config = hf_hub_download(repository, "config.json", revision=revision)
    if not isinstance(config, str):
        raise InputError(
            f"The pretrained model {quoted(repository)} is not on this machine, and a saved classifier downloads "
            f"nothing by itself. Fetch it with: hf download {repository} --revision {revision or 'main'}"
        )
    return Path(config).parent


def _medium_in(folder: Path) -> Medium:
    config = folder / "config.json"
    if not config.is_file() and (folder / MODULES).is_file():  # as sentence-transformers saves some
        return "text"
    with refusing(f"{folder} is not a pretrained model's folder, with a config.json", (OSError, ValueError, TypeError)):
        return "picture" if _PICTURE_SETTINGS & set(json.loads(config.read_bytes())) else "text"


def _folder_revision(folder: Path) -> str:
    """A checksum of the names and bytes of its files. Hidden ones, such as Git's, are no part of a model."""
    whole = hashlib.sha256()
    for name in sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()):
        if not any(part.startswith(".") for part in name.split("/")):
            status = (folder / name).stat()
            # On Windows, st_ctime is the time of creation. Elsewhere it tells of a copy that kept its old st_mtime.
            stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            whole.update(os.fsencode(name) + _checksum(folder / name, stamp))
    return _OF_A_FOLDER + whole.hexdigest()


@lru_cache(maxsize=1_000)
def _checksum(path: Path, _stamp: tuple[int, ...]) -> bytes:
    """Read again only once the file has changed, so that each prediction can afford to check its model."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
