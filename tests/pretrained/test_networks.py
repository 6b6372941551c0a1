"""A model gives the vectors that its own library would, or is refused. These models are tiny, and made here."""

import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import demur
from demur.pretrained.column_vectors import embed_column
from demur.pretrained.identity import FIRST_RECIPE, Pretrained

pytestmark = pytest.mark.slow

WORDS = ["seed", "soil", "hedge", "oven", "flour", "whisk", "query", "sort", ":"]
TEXTS = ["seed soil hedge oven flour", "whisk"]
LAYERS = {"hidden_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
WIDE = {"initializer_range": 0.3}  # so that different items get clearly different vectors
STAGES = {"depths": [1] * 4, "hidden_sizes": [8, 8, 8, 16], **WIDE}
PATCHES = LAYERS | WIDE | {"image_size": 64, "patch_size": 16}
PICTURES = [Image.fromarray(np.random.default_rng(at).integers(255, size=(32, 32, 3), dtype=np.uint8)) for at in (0, 1)]
COMMIT = "a" * 40
HALF_PRECISION = 1e-3


@pytest.fixture(autouse=True)
def networks(tmp_path, monkeypatch):
    pytest.importorskip("sentence_transformers", reason="needs the extra: run `make embed`")
    from demur.pretrained import networks

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DEMUR_CACHE", "off")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    networks.network_of.cache_clear()
    return networks


@pytest.fixture
def transformers(networks):
    return networks.transformers


@pytest.fixture
def make(transformers):
    """Saves a model of a kind in the folder `m`, and returns it."""

    def make(kind="bert", tokens=None, **sizes):
        model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes or LAYERS | WIDE))
        model.save_pretrained("m")
        if hasattr(model.config, "vocab_size"):
            vocabulary = {word: at for at, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS])}
            transformers.BertTokenizer(vocab=vocabulary, **tokens or {}).save_pretrained("m")
        else:
            settings = {"image_processor_type": "ViTImageProcessor", "size": {"height": 64, "width": 64}}
            Path("m/preprocessor_config.json").write_text(json.dumps(settings))
        return model.eval()

    return make


def vectors(name="m", **changes):
    model = replace(Pretrained.named(name, may_download=False), **changes)
    cells = TEXTS if model.medium == "text" else list(map(as_png, PICTURES))
    return embed_column(pd.Series(cells), model, n_jobs=1)[0].vectors


def as_png(picture):
    picture.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def assert_same_directions(found, expected):
    expected = np.asarray(expected).reshape(len(found), -1)
    assert_allclose(found, expected / np.linalg.norm(expected, axis=1, keepdims=True), atol=HALF_PRECISION)


def library(name="m", **options):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(name, local_files_only=True, **options)


def in_the_hub(name="own/model", **options):
    """The model in `m` as sentence-transformers saves it, with a pooling that is not the default."""
    from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

    snapshot = Path("hub", f"models--{name.replace('/', '--')}", "snapshots", COMMIT)
    model = library(None, modules=[Transformer("m", max_seq_length=5), Pooling(48, "cls")], **options)
    model.save(str(snapshot), create_model_card=False)
    return model, snapshot


def drop_weights(part):
    from safetensors.numpy import load_file, save_file

    weights = {name: one.copy() for name, one in load_file("m/model.safetensors").items() if part not in name}
    save_file(weights, "m/fewer")
    Path("m/fewer").replace("m/model.safetensors")


@pytest.mark.parametrize(("kind", "part"), [("bert", "intermediate"), ("bert", "position_emb"), ("vit", "cls_token")])
def test_a_model_that_lacks_weights_is_refused(make, kind, part):
    make(kind)
    drop_weights(part)
    with pytest.raises(demur.InputError, match=f"lacks the weights .*{part}"):
        vectors()


def test_a_text_model_needs_no_pooler(make):
    make()
    expected = library().encode(TEXTS)
    drop_weights("pooler")
    assert_same_directions(vectors(), expected)


def test_a_model_in_a_subfolder_is_checked_there(make):
    make()
    model, snapshot = in_the_hub()
    shutil.copytree("m", snapshot / "0_Transformer")
    shutil.move(snapshot / "sentence_bert_config.json", snapshot / "0_Transformer")
    shutil.move(snapshot / "tokenizer_config.json", snapshot / "0_Transformer/tokenizer_config.json")
    for name in ("config.json", "model.safetensors"):
        (snapshot / name).unlink()
    modules = json.loads((snapshot / "modules.json").read_text())
    (snapshot / "modules.json").write_text(json.dumps([modules[0] | {"path": "0_Transformer"}, modules[1]]))
    assert_same_directions(vectors(snapshot), model.encode(TEXTS))


def test_a_model_without_its_tokenizer_is_refused(make):
    make()
    for file in Path("m").glob("tokenizer*"):
        file.unlink()
    with pytest.raises(demur.InputError, match="tokenizer"):
        vectors()


@pytest.mark.parametrize(
    "name", ["modules.json", "sentence_bert_config.json", "config_sentence_transformers.json", "tokenizer_config.json"]
)
def test_a_model_that_is_partly_in_the_hubs_cache_is_refused(make, name):
    make()
    (in_the_hub()[1] / name).unlink()
    for may_download in (False, True):
        with pytest.raises(demur.InputError, match=f"without '{name}'.*hf download own/model --revision {COMMIT}"):
            vectors(f"own/model@{COMMIT}", may_download=may_download)


def test_a_model_that_is_known_to_have_no_modules_is_whole(make):
    make()
    shutil.copytree("m", f"hub/models--own--model/snapshots/{COMMIT}")
    Path(f"hub/models--own--model/.no_exist/{COMMIT}").mkdir(parents=True)
    Path(f"hub/models--own--model/.no_exist/{COMMIT}/modules.json").touch()
    assert_same_directions(vectors(f"own/model@{COMMIT}"), library().encode(TEXTS))


@pytest.mark.parametrize(
    ("name", "options", "prompt"),
    [
        ("own/model", {"prompts": {"query": "query: "}}, ""),
        ("own/model", {"prompts": {"query": "query: "}, "default_prompt_name": "query"}, "query: "),
        ("own/model", {"prompts": {"query": "query: ", "Classification": "sort: "}}, "sort: "),
        ("intfloat/e5-small-v2", {}, "query: "),
    ],
)
def test_a_text_gets_the_prompt_for_features(make, name, options, prompt):
    make()
    model, _ = in_the_hub(name, **options)
    assert_same_directions(vectors(f"{name}@{COMMIT}"), model.encode(TEXTS, prompt=prompt))
    assert_same_directions(vectors(f"{name}@{COMMIT}", recipe=FIRST_RECIPE), model.encode(TEXTS))


def means_of_layers(model, transformers, text):
    """(layers, dimensions), from the first layer's output on."""
    tokens = transformers.AutoTokenizer.from_pretrained("m")(text, return_tensors="pt")
    return np.array(
        [layer[0].mean(dim=0).tolist() for layer in model(**tokens, output_hidden_states=True).hidden_states[1:]]
    )


@pytest.mark.parametrize(("layers", "upper"), [(4, [2, 3]), (3, [1, 2])])
def test_berts_upper_layers_are_averaged_but_not_for_a_classifier_of_the_first_recipe(
    make, transformers, layers, upper
):
    model = make(**LAYERS | WIDE | {"num_hidden_layers": layers})
    means = np.array([means_of_layers(model, transformers, text) for text in TEXTS])
    assert_same_directions(vectors(), means[:, upper].mean(axis=1))
    assert_same_directions(vectors(recipe=FIRST_RECIPE), means[:, -1])


@pytest.mark.parametrize(
    ("kind", "pooling", "is_dense"),
    [("bert", "cls", False), ("bert", "mean", True), ("roberta-prelayernorm", "mean", False)],
)
def test_any_other_text_model_gives_its_own_vector(make, kind, pooling, is_dense):
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer

    make(kind, **LAYERS | WIDE | {"num_hidden_layers": 4, "vocab_size": 20})
    model = library(None, modules=[Transformer("m"), Pooling(48, pooling), *[Dense(48, 8)] * is_dense])
    model.save("whole", create_model_card=False)
    assert_same_directions(vectors("whole"), model.encode(TEXTS))


def test_texts_keep_their_order_across_batches(make, networks):
    make()
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(WORDS, rng.integers(1, 9))) for _ in range(40)]
    assert_allclose(networks.network_of(Pretrained.named("m")).vectors(texts), library().encode(texts), atol=1e-4)


def test_texts_are_padded_for_a_model_without_a_token_for_that(make):
    make("gpt2", tokens={"pad_token": None}, n_embd=8, n_layer=1, n_head=2, vocab_size=20)
    found = vectors()
    one_by_one = library()
    one_by_one.tokenizer.pad_token = "[MASK]"
    assert_same_directions(found, one_by_one.encode(TEXTS, batch_size=1))


def test_a_model_that_fails_while_it_runs_is_refused(make):
    make(vocab_size=7, **LAYERS)  # its tokenizer knows more words
    with pytest.raises(demur.InputError, match="failed on these texts"):
        vectors()


def test_the_processor_takes_over_from_a_gpu_that_fails(make, networks, monkeypatch, caplog):
    make()
    monkeypatch.setattr(networks, "_device", lambda: "cuda:99")
    assert_same_directions(vectors(), library().encode(TEXTS))
    assert caplog.text.count("the processor takes over") == 1


def test_a_model_whose_vectors_are_random_is_refused(make, networks, monkeypatch):
    make("vit", **PATCHES)
    monkeypatch.setattr(networks.PictureNetwork, "_pooled", lambda *_: networks.torch.rand(1, 8))
    with pytest.raises(demur.InputError, match="another vector each time"):
        vectors()


@pytest.mark.parametrize(
    ("kind", "sizes", "pooled"),
    [
        ("resnet", STAGES, lambda output: output.pooler_output),
        ("vit", PATCHES, lambda output: output.pooler_output),
        ("segformer", STAGES | {"num_attention_heads": [1] * 4}, lambda output: output[0].mean(dim=(2, 3))),
        ("poolformer", STAGES, lambda output: output[0].mean(dim=(2, 3))),
        ("ijepa", PATCHES, lambda output: output[0].mean(dim=1)),
        ("vit_msn", PATCHES, lambda output: output[0][:, 0]),
        ("vit_mae", PATCHES, lambda output: output[0][:, 0]),
    ],
)
def test_a_pictures_vector_sums_up_the_whole_of_it(make, transformers, kind, sizes, pooled):
    model = make(kind, **sizes).requires_grad_(False)
    model.config.mask_ratio = 0.0
    output = model(**transformers.AutoImageProcessor.from_pretrained("m")(images=PICTURES, return_tensors="pt"))
    assert_same_directions(vectors(), pooled(output))
    assert_same_directions(vectors(recipe=FIRST_RECIPE), output.get("pooler_output", output[0][:, 0]))


def test_threads_that_share_a_model_load_it_once_and_get_its_vectors(make, networks):
    make()
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda _: vectors(), range(40)))
    assert networks.network_of.cache_info().misses == 1
    assert_allclose(found, [vectors()] * len(found), atol=HALF_PRECISION)
