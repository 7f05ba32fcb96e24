"""The folded network against the literal one, and the training recipe against worked values."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.literal import LiteralNet, literal_focal_loss
from viralitynet.config import Config
from viralitynet.embeddings.vectors import Vectors
from viralitynet.features.inputs import NetworkInputs, TextEmbeddings, TrendContext
from viralitynet.features.metadata import MetadataEncoder
from viralitynet.metrics import compute_auc_pr
from viralitynet.models.calibration import Calibration
from viralitynet.models.network import training
from viralitynet.models.network.attention import DayWindows, SharedTerms
from viralitynet.models.network.batches import MAX_COST_RATIOS, BatchLoader
from viralitynet.models.network.dropout import Dropout
from viralitynet.models.network.module import ViralityNet
from viralitynet.models.network.optimizer import AdamW
from viralitynet.posts.splits import Split
from viralitynet.trends.windows import Windows

TEXT_WIDTH, POST_COUNT = 24, 600
METADATA = MetadataEncoder(["a", "b"], [2021, 2022], [1.0] * 4, {})
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def inputs():
    rng = np.random.default_rng(0)

    def draw_vectors(count):
        return (rng.normal(size=(count, TEXT_WIDTH)) / TEXT_WIDTH**0.5).astype(np.float16)

    index = np.stack([rng.permutation(40)[:12] for _ in range(6)]).astype(np.int32)
    index[1, 5:] = index[2, 1:] = index[3] = -1  # a short window, one term, and a day without trends
    windows = Windows([str(term) for term in range(40)], index, np.ones(index.shape), np.ones(index.shape))
    bodies = Vectors(
        draw_vectors(POST_COUNT), np.where(rng.random(POST_COUNT) < 0.5, np.arange(POST_COUNT), -1)
    )
    return NetworkInputs(
        TextEmbeddings(Vectors(draw_vectors(POST_COUNT)), bodies),
        TrendContext(windows, Vectors(draw_vectors(40)), rng.integers(6, size=POST_COUNT)),
        rng.random((POST_COUNT, 9), np.float32),
        rng.integers(3, size=POST_COUNT),
        rng.integers(2, size=POST_COUNT),
    )


@pytest.fixture(params=[DayWindows, SharedTerms])
def attention_form(request, monkeypatch):
    monkeypatch.setitem(MAX_COST_RATIOS, "cpu", 0 if request.param is DayWindows else math.inf)
    return request.param


def convert_to_literal_layout(tensors):
    """The optimized network's weights, or their gradients, under the literal network's names."""
    renamed = {
        name.replace("activate.0", "fuse_norm")
        .replace("attention.project", "project")
        .replace("output", "out_proj"): value
        for name, value in tensors.items()
    }
    query, key, value = (renamed.pop(f"attention.{part}.weight") for part in ("query", "key", "value"))
    biases = [renamed.pop("attention.query.bias"), torch.zeros(256), renamed.pop("attention.value.bias")]
    stacked = {"weight": torch.cat([query, key, value]), "bias": torch.cat(biases)}
    return renamed | {f"attention.in_proj_{name}": value for name, value in stacked.items()}


def build_equal_networks():
    torch.manual_seed(0)
    network, literal = (
        ViralityNet(TEXT_WIDTH, 2, 2, use_year=True, use_trends=True),
        LiteralNet(TEXT_WIDTH, 3, 2),
    )
    for parameter in network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)  # so that nothing starts at zero
    literal.load_state_dict(convert_to_literal_layout(network.state_dict()))
    literal.attention.in_proj_bias.data[256:512].normal_()  # the key bias, which the optimized network omits
    return network.eval(), literal.eval()


def compute_literal_logits(literal, inputs, rows):
    index = inputs.trends.windows.index[inputs.trends.day[rows]]
    terms = inputs.trends.terms[index] * (index >= 0)[..., None]
    parts = (inputs.texts.titles, inputs.texts.bodies, inputs.structure, inputs.community, inputs.year)
    return literal(*(torch.from_numpy(part[rows]) for part in parts), torch.from_numpy(terms))


@pytest.mark.parametrize("group", [1, 8])
def test_outputs_and_gradients_match_literal_network(inputs, group, attention_form):
    network, literal = build_equal_networks()
    batches = BatchLoader(inputs, CPU, use_trends=True)
    rows, batch = next(
        batches.iter_batches(batches.shuffle_rows(np.arange(90), np.random.default_rng(1), group), 64)
    )
    assert isinstance(batch.trends, attention_form)
    labels = torch.from_numpy(rows % 3 == 0).float()
    actual, expected = network(batch), compute_literal_logits(literal, inputs, rows)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)

    training.focal_loss(actual, labels).backward()
    literal_focal_loss(expected, labels).backward()
    gradients = convert_to_literal_layout(
        {name: parameter.grad for name, parameter in network.named_parameters()}
    )
    for name, parameter in literal.named_parameters():
        assert parameter.grad.abs().max() > 1e-4, name
        torch.testing.assert_close(gradients[name], parameter.grad, atol=1e-5, rtol=1e-3, msg=name)


@pytest.mark.usefixtures("attention_form")
def test_attention_dropout_matches_literal_variance(inputs):
    network, literal = build_equal_networks()
    network.attention.train(), literal.attention.train()
    rows = np.full(3000, np.flatnonzero(inputs.trends.day == 1)[0])
    with torch.no_grad():
        actual = network(next(BatchLoader(inputs, CPU, use_trends=True).iter_batches(rows, len(rows)))[1])
        expected = compute_literal_logits(literal, inputs, rows)
    assert 0.9 < actual.std() / expected.std() < 1.1
    assert abs(actual.mean() - expected.mean()) < 0.1 * expected.std()


@pytest.mark.usefixtures("attention_form")
def test_predict_logits_preserves_row_order(inputs):
    network, literal = build_equal_networks()
    rows = np.random.default_rng(2).integers(POST_COUNT, size=400)
    expected = compute_literal_logits(literal, inputs, rows).detach().numpy()
    np.testing.assert_allclose(training.predict_logits(network, inputs, rows), expected, atol=1e-4)


@pytest.mark.usefixtures("attention_form")
def test_bf16_terms_stay_close_to_float32(inputs):
    network, _ = build_equal_networks()
    exact, approximate = (
        network(
            next(
                BatchLoader(inputs, CPU, use_trends=True, precision=precision).iter_batches(np.arange(64), 64)
            )[1]
        )
        for precision in (torch.float32, torch.bfloat16)
    )
    assert 0 < (exact - approximate).abs().max() < 0.05 * exact.std()


def test_dropout_keeps_expected_fraction_and_mean():
    values = Dropout(0.3, 0)(torch.ones(999, 1001))
    assert values.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert values.mean() == pytest.approx(1, abs=0.005)


def test_variants_with_one_seed_share_weights_batches_and_dropout_masks(inputs):
    """With its attention's output fixed at zero, the full network must train exactly as the other does."""
    trainers = [
        training.Trainer(inputs, METADATA, Config.paper(use_trends=flag, device="cpu"))
        for flag in (True, False)
    ]
    trainers[0].network.attention.output.requires_grad_(False).weight.zero_()
    for trainer in trainers:
        trainer.run_epoch(np.arange(POST_COUNT), np.arange(POST_COUNT) % 3 == 0, 1e-3)
    np.testing.assert_allclose(
        *(training.predict_logits(trainer.network, inputs) for trainer in trainers), atol=1e-5
    )


def test_paper_network_starts_attending_to_term_that_matches_title(inputs):
    network = training.Trainer(
        inputs, METADATA, Config.paper(learning_rate=1e-2, device="cpu")
    ).network.eval()
    _, batch = next(BatchLoader(inputs, CPU, use_trends=False).iter_batches(np.arange(20), 20))
    attention = network.attention
    scores = attention.query(network.encode(batch)) @ attention.key(attention.project_terms(batch.title)).T
    assert (scores.argmax(dim=1) == torch.arange(20)).float().mean() > 0.8


def test_iter_batches_yields_each_row_once(inputs):
    batches = BatchLoader(inputs, CPU, use_trends=True)
    batch_rows = [
        rows
        for rows, _ in batches.iter_batches(
            batches.shuffle_rows(np.arange(POST_COUNT), np.random.default_rng(0)), 64
        )
    ]
    assert [len(rows) for rows in batch_rows] == [64] * 9 + [24]
    assert sorted(np.concatenate(batch_rows)) == list(range(POST_COUNT))


def test_network_has_published_layer_sizes():
    network = ViralityNet(768, 10, 3, use_year=True, use_trends=True)
    assert network.fuse.weight.shape == (256, 1632)
    assert network.attention.project_terms.weight.shape == (256, 768)


def test_focal_loss_matches_worked_values():
    # p = 0.8. Viral: 0.25 * 0.2^2 * -ln 0.8. Not viral: 0.75 * 0.8^2 * -ln 0.2.
    logit = torch.tensor([math.log(4)])
    assert training.focal_loss(logit, torch.ones(1)) == pytest.approx(0.00223144, rel=1e-4)
    assert training.focal_loss(logit, torch.zeros(1)) == pytest.approx(0.77253020, rel=1e-4)
    assert training.focal_loss(torch.tensor([-200.0]), torch.ones(1)) == pytest.approx(50)


def test_get_learning_rate_matches_torch_schedulers():
    schedules = torch.optim.lr_scheduler
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1e-4)
    stages = [schedules.LinearLR(optimizer, 0.1, 1.0, 2), schedules.CosineAnnealingLR(optimizer, 23)]
    schedule = schedules.SequentialLR(optimizer, stages, [2])
    for epoch in range(25):
        assert training.get_learning_rate(epoch, Config.paper()) == pytest.approx(schedule.get_last_lr()[0])
        optimizer.step(), schedule.step()


@pytest.mark.parametrize("bf16", [False, True])
def test_train_network_is_reproducible_and_keeps_best_epoch(inputs, monkeypatch, bf16):
    monkeypatch.setattr(training, "has_native_bf16", lambda device: bf16)
    labels = inputs.texts.titles[:][:, 0] > 0.2
    split = Split(np.arange(400), np.arange(400, 500), np.arange(500, POST_COUNT))
    config = Config.paper(learning_rate=3e-3, patience=2, device="cpu")
    network, epochs = training.train_network(inputs, labels, split, METADATA, config)
    scores = training.predict_logits(network, inputs)
    curve = [epoch.validation_auc_pr for epoch in epochs]

    assert compute_auc_pr(labels[split.test], scores[split.test]) > 0.7 > 3 * labels.mean()
    assert len(curve) == np.argmax(curve) + 3
    assert compute_auc_pr(labels[split.validation], scores[split.validation]) == pytest.approx(
        max(curve), abs=0.01
    )
    repeated, _ = training.train_network(inputs, labels, split, METADATA, config)
    np.testing.assert_array_equal(training.predict_logits(repeated, inputs), scores)
    other, _ = training.train_network(inputs, labels, split, METADATA, replace(config, seed=1, epochs=3))
    assert not np.allclose(training.predict_logits(other, inputs), scores)


@pytest.mark.parametrize(("use_year", "use_trends"), [(False, True), (True, False)])
def test_disabled_input_does_not_change_logits(inputs, use_year, use_trends):
    network = ViralityNet(TEXT_WIDTH, 2, 2, use_year=use_year, use_trends=use_trends)
    for parameter in network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    scores = training.predict_logits(network, inputs)
    assert (
        np.allclose(training.predict_logits(network, replace(inputs, year=1 - inputs.year)), scores)
        != use_year
    )
    assert np.allclose(training.predict_logits(network, replace(inputs, trends=None)), scores) != use_trends


def test_calibration_recovers_parameters_and_is_monotone():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=50_000)
    labels = rng.random(len(scores)) < 1 / (1 + np.exp(3 - 2 * scores))
    actual = Calibration.fit(scores, labels)
    assert (actual.slope, actual.intercept) == pytest.approx((2, -3), abs=0.1)
    assert (np.diff(Calibration.fit(-scores, labels)(np.linspace(-5, 5, 100))) > 0).all()


@pytest.mark.parametrize("max_norm", [1.6, 100])
def test_adamw_matches_torch_optimizer(max_norm):
    actual, expected = (torch.arange(4.0, requires_grad=True) for _ in range(2))
    optimizer, reference = (
        AdamW([actual], 0.01, max_norm),
        torch.optim.AdamW([expected], 0.1, weight_decay=0.01),
    )
    for _ in range(5):
        reference.zero_grad()
        (actual.sin().sum() + expected.sin().sum()).backward()
        torch.nn.utils.clip_grad_norm_([expected], max_norm)
        optimizer.step(0.1), reference.step()
    torch.testing.assert_close(actual, expected)
