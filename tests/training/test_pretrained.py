"""Training the top blocks of a pretrained backbone, on the cached output of its trunk."""

import pickle

import numpy as np
import pytest
import torch
from helpers.backbones import seeded_backbones, write_test_images  # noqa: F401
from helpers.synthetic_data import BASELINES, make_fast_estimator
from PIL import Image
from safetensors.torch import load
from scipy.spatial.distance import pdist

from transferable import Images, InputError
from transferable.datasets.tasks import Task
from transferable.domains import Domain, read_matrix
from transferable.encoders.image import backbones
from transferable.encoders.image.backbones import ImageNetwork
from transferable.encoders.image.embedder import ImageEmbedder
from transferable.encoders.image.extraction import Backbone, extract_features
from transferable.measures.a_distance import a_distance
from transferable.methods import source_only
from transferable.pipeline.analyses import a_distance as a_distance_analysis
from transferable.pipeline.analyses import adaptability
from transferable.pipeline.analysis_plan import AnalysisPlan
from transferable.pipeline.paths import FEATURES_DIRECTORY
from transferable.pipeline.recipes import end_to_end, finetuned, logits
from transferable.training import loop
from transferable.training.backbone import trunk_cache
from transferable.training.backbone.splitting import freeze_lower_blocks, split_backbone
from transferable.utils.atomic_io import write_json

pytestmark = pytest.mark.usefixtures("seeded_backbones")

IMAGE_PARAMS = {"backbone": "test_resnet", "size": 32}
HEADLESS_BACKBONE = "vit_small_patch14_dinov2"
LABELS = list("ab" * 5)


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return write_test_images(tmp_path_factory.mktemp("images"), 20)


@pytest.fixture
def domains(paths):
    parts = {"source": paths[:10], "target": paths[10:]}
    return {
        name: Domain([path.name for path in part], LABELS, images=part)
        for name, part in parts.items()
    }


@pytest.fixture(autouse=True)
def _short_head_phase(monkeypatch):
    monkeypatch.setattr(loop, "HEAD_STEPS", 2)


@pytest.fixture
def embedded_counts(monkeypatch):
    """Record the number of images in each pass through a trunk."""
    counts, call = [], ImageEmbedder.__call__
    monkeypatch.setattr(
        ImageEmbedder,
        "__call__",
        lambda self, files: counts.append(len(files)) or call(self, files),
    )
    return counts


def fit_method(paths, name="dann", images=None, **settings):
    model = make_fast_estimator(
        name, **{"steps": 2, "batch_size": 4, "precision": "float32"} | settings
    )
    source = Images(paths[:10], **IMAGE_PARAMS | (images or {}))
    return model.fit(source, LABELS, X_target=Images(paths[10:]))


@pytest.mark.parametrize("augment", [False, True])
def test_high_bit_depth_images_train_like_their_8bit_copies(tmp_path, augment):
    grey_levels = np.random.default_rng(0).integers(0, 256, (20, 16, 16), np.uint8)
    grey_levels[:, 0], grey_levels[:, 1] = 0, 255
    grey_levels[-1] //= 2  # Predicting it alone must not rescale its pixel range.
    probabilities = []
    for name, pixels in {
        "plain": grey_levels,
        "deep": 1000 + 4 * grey_levels.astype(np.uint16),
    }.items():
        files = [tmp_path / f"{name}{index}.png" for index in range(20)]
        for file, values in zip(files, pixels, strict=True):
            Image.fromarray(values).save(file)
        model = fit_method(files, images={"augment": augment}, random_state=0)
        probabilities.append(model.predict_proba(Images(files[-1:])))
    np.testing.assert_array_equal(*probabilities)


def find_changed_modules(model):
    """Return the backbone's top-level modules whose state differs from the pretrained state."""
    before = ImageNetwork("test_resnet", 32).model.state_dict()
    after = next(m for m in model.extractor.modules() if isinstance(m, ImageNetwork)).model
    return {
        n.split(".")[0] for n, value in after.state_dict().items() if not value.equal(before[n])
    }


@pytest.mark.parametrize(
    ("name", "blocks", "first"),
    [
        ("resnet18", 1, "layer4.1."),
        ("resnet18", 3, "layer3.1."),
        ("test_convnext", 1, "stages.3.blocks.1."),
        ("test_efficientnet", 1, "blocks.4.0."),
        ("deit_tiny_distilled_patch16_224", 2, "blocks.10."),
    ],
)
def test_split_backbone_composes_to_forward_features(name, blocks, first):
    model, pixels = ImageNetwork(name, 32, head=True).model.eval(), torch.randn(2, 3, 32, 32)
    freeze_lower_blocks(model, blocks)
    assert next(n for n, p in model.named_parameters() if p.requires_grad).startswith(first)
    trunk, top = split_backbone(model)
    assert not any(p.requires_grad for p in trunk.parameters())
    assert top(trunk(pixels)).equal(model.forward_features(pixels))


@pytest.mark.parametrize("name", ["source_only", *BASELINES])
def test_baseline_changes_only_the_top_block(name, paths):
    model = fit_method(paths, name)
    assert find_changed_modules(model) == {"layer4"}
    assert model.transform(Images(paths)).shape == (20, model.width)


def test_all_blocks_train_with_augmentation_and_no_cache(paths, embedded_counts):
    model = fit_method(paths, images={"trained_blocks": "all"})
    assert find_changed_modules(model) == {"conv1", "bn1", "layer1", "layer2", "layer3", "layer4"}
    assert model.extractor.prepare_loader(Images(paths)).augmented
    assert not embedded_counts


def test_untraceable_backbone_trains_without_trunk_cache(paths):
    model = fit_method(paths, images={"backbone": "test_vit"})
    assert model.extractor.trunk is None
    assert model.predict(Images(paths)).shape == (20,)


def test_head_is_fitted_before_the_backbone_is_updated(paths, monkeypatch):
    monkeypatch.setattr(loop, "HEAD_STEPS", 100)
    model = fit_method(paths, "source_only", steps=1)
    assert model.history_["source"][0][1] < 0.1 * np.log(2)


def test_dann_head_phase_is_adversarial_and_uses_discriminator_steps(paths):
    once, repeated = (fit_method(paths, weight=0, discriminator_steps=count) for count in (1, 20))
    assert [step for step, _ in once.history_["domain"]] == [loop.HEAD_STEPS, loop.HEAD_STEPS + 2]
    assert repeated.history_["domain"][-1][1] < 0.9 * once.history_["domain"][-1][1]
    assert repeated.history_["source"] == once.history_["source"]


def test_pretrained_weights_have_no_weight_decay(paths, monkeypatch):
    monkeypatch.setattr(source_only, "cross_entropy", lambda logits, _: 0 * logits.sum())
    assert not find_changed_modules(fit_method(paths, "source_only", weight_decay=1))


def test_trunk_embeds_each_image_once(paths, embedded_counts):
    fit_method(paths).predict(Images(paths))
    fit_method(paths, "mcd", random_state=1)
    assert sum(embedded_counts) == len(paths)


@pytest.mark.parametrize("precision", ["float32", "auto"])
@pytest.mark.parametrize("limit", [0, 2000])
def test_cache_eviction_does_not_change_predictions(limit, precision, paths, embedded_counts):
    bounded = fit_method(paths, images={"cache_gib": limit / 2**30}, precision=precision)
    actual = bounded.predict_proba(Images(paths))
    assert sum(maps.nbytes for maps in trunk_cache.TRUNK_CACHE.tensors.values()) <= limit
    assert sum(embedded_counts) > len(paths)
    for _ in "cold", "warm":
        expected = fit_method(paths, precision=precision).predict_proba(Images(paths))
        np.testing.assert_array_equal(actual, expected)


def test_cache_key_covers_file_content_size_and_block_count(paths, tmp_path):
    file = tmp_path / "photo.jpg"
    for path, size, blocks in (
        (paths[0], 32, 1),
        (paths[1], 32, 1),
        (paths[1], 48, 1),
        (paths[1], 48, 2),
    ):
        file.write_bytes(path.read_bytes())
        actual = Images([file], "test_resnet", size, trained_blocks=blocks).extract_frozen_features(
            "float32"
        )
        expected = extract_features([path], Backbone("test_resnet", size, "float32")).rows
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4)


def test_cache_key_covers_backbone_weights(paths, monkeypatch):
    images, create_model = Images(paths[:2], **IMAGE_PARAMS), backbones._create_model
    original = images.extract_frozen_features("float32")

    def create_modified_model(*args, **kwargs):
        model = create_model(*args, **kwargs)
        next(model.parameters()).data.neg_()
        return model

    monkeypatch.setattr(backbones, "_create_model", create_modified_model)
    assert not np.allclose(images.extract_frozen_features("float32"), original)


def test_pickled_model_predicts_identically(paths):
    model, images = fit_method(paths), Images(paths)
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(restored.predict_proba(images), model.predict_proba(images))


@pytest.mark.parametrize("blocks", [0, -1, 1.5, "top"])
def test_invalid_trained_blocks_raises_input_error(blocks):
    with pytest.raises(InputError, match="trained_blocks"):
        Images([], trained_blocks=blocks)


def test_missing_or_corrupt_image_error_names_the_file(tmp_path):
    (tmp_path / "damaged.jpg").write_text("not an image")
    for name in "missing.jpg", "damaged.jpg":
        with pytest.raises(InputError, match=name):
            Images([tmp_path / name], **IMAGE_PARAMS).extract_frozen_features()


def read_features(directory, *parts):
    return read_matrix(directory.joinpath("rows", *parts).with_suffix(".safetensors"))


def test_finetuning_starts_from_logits_and_is_independent_per_source(domains, tmp_path):
    shared = IMAGE_PARAMS | {"precision": "float32"}
    logits.extract(logits.Settings(**shared), domains, [], tmp_path)
    frozen = read_features(tmp_path, "target")
    for name, rate, sources in (
        ("still", 1e-9, ["source"]),
        ("one", 1, ["target"]),
        ("both", 1, domains),
    ):
        (tmp_path / name).mkdir()
        settings = finetuned.Settings(
            **shared, steps=2, batch_size=4, backbone_rate=rate, orthogonal=False
        )
        finetuned.extract(settings, domains, list(sources), tmp_path / name)
    assert frozen.shape == (10, 1000)
    np.testing.assert_allclose(
        read_features(tmp_path / "still", "source", "target"), frozen, atol=1e-3
    )
    separate, joint = (
        read_features(tmp_path / name, "target", "target") for name in ("one", "both")
    )
    np.testing.assert_array_equal(separate, joint)
    assert not np.allclose(separate, frozen, atol=1e-2)
    weights = load((tmp_path / "one/models/target.safetensors").read_bytes())
    assert {name.split(".")[0] for name in weights} == {"layer4", "fc"}


def test_orthogonal_layer_preserves_pooled_feature_distances(domains, tmp_path):
    settings = finetuned.Settings(**IMAGE_PARAMS, steps=1, backbone_rate=1e-9, precision="float32")
    finetuned.extract(settings, domains, ["source"], tmp_path)
    pooled = extract_features(domains["target"].images, Backbone("test_resnet", 32, "float32"))
    distance_ratios = pdist(read_features(tmp_path, "source", "target")) / pdist(pooled.rows)
    np.testing.assert_allclose(distance_ratios, distance_ratios.mean(), rtol=1e-2)


def test_finetuning_headless_backbone_returns_pooled_features(domains, tmp_path):
    settings = finetuned.Settings(backbone=HEADLESS_BACKBONE, size=28, steps=1, batch_size=2)
    finetuned.extract(settings, {"source": domains["source"]}, ["source"], tmp_path)
    assert read_features(tmp_path, "source", "source").shape == (10, 384)
    weights = load((tmp_path / "models/source.safetensors").read_bytes())
    assert {name.split(".")[0] for name in weights} == {"blocks", "norm"}
    with pytest.raises(InputError, match="no class scores"):
        logits.extract(logits.Settings(backbone=HEADLESS_BACKBONE, size=28), domains, [], tmp_path)


def test_analyses_accept_end_to_end_images(domains, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in domains:
        write_json(FEATURES_DIRECTORY / "own" / "labels" / f"{name}.json", LABELS)
    features = end_to_end.Settings(**IMAGE_PARAMS)
    end_to_end.extract(features, domains, [], FEATURES_DIRECTORY / "own")
    fast_params = {"steps": 2, "batch_size": 4, "precision": "float32"}
    methods = {name: {"method": name, "settings": fast_params} for name in ("dann", "tat")}
    inputs = {"recipe": "end_to_end", "features": features.model_dump()}
    tasks = [Task("S-T", "source", "target", "target")]
    plan = AnalysisPlan("kind", "own", "own", {}, tasks, methods, 0, "now", inputs)

    distances = a_distance_analysis.run(plan)["metrics"]
    backbone = Backbone("test_resnet", 32, "float32")
    frozen = (extract_features(domain.images, backbone).rows for domain in domains.values())
    assert list(distances) == ["raw", "dann", "tat"]
    assert distances["raw"] == pytest.approx(a_distance(*frozen))
    actual = adaptability.run(plan)["tasks"]["S-T"]
    assert list(actual["errors"]) == ["raw", "dann", "tat"]
    assert actual["spectra"]["dann"].mean() == pytest.approx(1)
