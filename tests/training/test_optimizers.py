import numpy as np
import pytest

from electra_jax.training import optimizers

SHAPES, WEIGHT_DECAYS = {"matrix": (3, 2), "bias": (3,)}, {"matrix": 0.01, "bias": 0}
RATE = 0.1


@pytest.fixture
def arrays():
    """The initial parameters, and then the gradients of four steps."""
    rng = np.random.default_rng(0)
    return [
        {name: rng.normal(size=shape).astype("f4") for name, shape in SHAPES.items()}
        for _ in range(5)
    ]


def apply_adamw(params, *step_grads, bias_correction):
    factory = optimizers.build_adamw(weight_decay=0.01, max_norm=1, bias_correction=bias_correction)
    optimizer = factory({"rate": RATE})
    opt_state = optimizer.init(params)
    for grads in step_grads:
        updates, opt_state = optimizer.update(grads, opt_state, params)
        params = {name: value + updates[name] for name, value in params.items()}
    return params


@pytest.mark.slow
def test_adamw_matches_pytorch(arrays):
    torch = pytest.importorskip("torch")
    expected = {name: torch.tensor(value, requires_grad=True) for name, value in arrays[0].items()}
    groups = [{"params": [expected[name]], "weight_decay": WEIGHT_DECAYS[name]} for name in SHAPES]
    reference = torch.optim.AdamW(groups, lr=RATE, eps=1e-6)
    for grads in arrays[1:]:
        for name, value in expected.items():
            value.grad = torch.tensor(grads[name])
        torch.nn.utils.clip_grad_norm_(expected.values(), 1.0)
        reference.step()
    for name, actual in apply_adamw(*arrays, bias_correction=True).items():
        np.testing.assert_allclose(actual, expected[name].detach(), atol=1e-5)


def test_adamw_without_bias_correction_matches_google_formula(arrays):
    norms = [np.sqrt(sum((grad**2).sum() for grad in grads.values())) for grads in arrays[1:]]
    for name, actual in apply_adamw(*arrays, bias_correction=False).items():
        expected, mu, nu = arrays[0][name], 0, 0
        for grads, norm in zip(arrays[1:], norms, strict=True):
            grad = grads[name] / max(norm, 1)
            mu, nu = 0.9 * mu + 0.1 * grad, 0.999 * nu + 0.001 * grad**2
            expected = expected - RATE * (
                mu / (np.sqrt(nu) + 1e-6) + WEIGHT_DECAYS[name] * expected
            )
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_electra_schedule_starts_at_zero_and_peaks_after_warmup():
    rates = [optimizers.compute_electra_schedule(step, 1000) for step in range(1000)]
    assert rates[0] == 0 and max(rates) == rates[100] == pytest.approx(0.9)


def test_linear_schedule_is_positive_and_peaks_at_one():
    rates = [optimizers.compute_linear_schedule(step, 1000) for step in range(1000)]
    assert min(rates) > 0 and max(rates) == rates[99] == 1


def test_linear_schedule_stays_at_peak_for_hold_fraction():
    rates = [optimizers.compute_linear_schedule(step, 1000, 0.7) for step in range(1000)]
    assert rates[98] < 1 and set(rates[99:801]) == {1} and rates[900] == 0.5 and min(rates) > 0


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("head.output.bias", 1),
        ("encoder.layers.11.mix.bias", 0.5),
        ("encoder.layers.0.mix.bias", 0.5**12),
        ("embeddings.words.weight", 0.5**13),
    ],
)
def test_layer_multiplier_decays_from_head_to_embeddings(name, expected):
    assert optimizers.compute_layer_multiplier(name, 12, 0.5) == expected
