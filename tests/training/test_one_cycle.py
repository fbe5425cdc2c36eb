import jax
import numpy as np
import optax
import pytest

from electra_jax.settings.finetune import FinetuneSettings
from electra_jax.settings.ulmfit import DEFAULT_RECIPE, build_classifier_recipe
from electra_jax.training.one_cycle import OneCycleSchedule, build_grouped_adam

PUBLISHED_EPOCHS_AND_RATES = (4, 1e-2), (2, 1e-2), (2, 5e-3), (2, 2.5e-3), (1, 1e-3)
# The rate factor and the momentum at fractions of a cycle.
CYCLE_VALUES = {0: (1 / 25, 0.8), 1 / 8: (0.52, 0.75), 1 / 4: (1, 0.7), 5 / 8: (0.500005, 0.75)}
PARAM_GROUPS = {
    "output.weight": 0,
    "encoder.layers.1.bias_ih": 1,
    "encoder.layers.0.weight_hh": 2,
    "encoder.words.weight": 3,
}


def test_published_schedule_has_authors_five_stages():
    recipe = build_classifier_recipe(FinetuneSettings(as_published=True))
    schedule, first_step = OneCycleSchedule(recipe.stages, 11 * 8, recipe.learning_rate, 5), 0
    for unfrozen_count, (epochs, peak_rate) in enumerate(PUBLISHED_EPOCHS_AND_RATES, 1):
        steps = 8 * epochs
        cycle = [schedule(first_step + step) for step in range(steps)]
        assert {values["unfrozen"] for values in cycle} == {unfrozen_count}
        for progress, (factor, momentum) in CYCLE_VALUES.items():
            values, expected = cycle[round(progress * steps)], (factor * peak_rate, momentum)
            assert (values["rate"], values["momentum"]) == pytest.approx(expected)
        first_step += steps


@pytest.mark.parametrize("steps", range(1, 14))
def test_schedule_ends_with_all_groups_unfrozen(steps):
    schedule = OneCycleSchedule(DEFAULT_RECIPE.stages, steps, 1.0, 4)
    unfrozen_counts = [schedule(step)["unfrozen"] for step in range(steps)]
    assert unfrozen_counts == sorted(unfrozen_counts) and unfrozen_counts[-1] == 4


@pytest.mark.slow
def test_updates_equal_torch_adamw_during_gradual_unfreezing():
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)

    def sample_arrays():
        return {
            name: rng.standard_normal(3 if "bias" in name else (3, 2), np.float32)
            for name in PARAM_GROUPS
        }

    params, optimizer = sample_arrays(), build_grouped_adam(2, 3, 1 / 2.6, 0.1, None)
    expected = {name: torch.tensor(value, requires_grad=True) for name, value in params.items()}
    groups = [{"params": [p], "weight_decay": 0.1 * (p.ndim > 1)} for p in expected.values()]
    reference = torch.optim.AdamW(groups, eps=1e-5)
    opt_state = optimizer({"rate": 0, "momentum": 0, "unfrozen": 0}).init(params)
    compute_updates = jax.jit(lambda values, *arguments: optimizer(values).update(*arguments))
    for step in range(8):
        rate, momentum, unfrozen_count = 0.1 / (step + 1), 0.8 - step / 100, 1 + step // 2
        hyperparameters = {"rate": rate, "momentum": momentum, "unfrozen": unfrozen_count}
        grads = sample_arrays()
        updates, opt_state = compute_updates(hyperparameters, grads, opt_state, params)
        params = optax.apply_updates(params, updates)
        for group, (name, index) in zip(reference.param_groups, PARAM_GROUPS.items(), strict=True):
            group.update(lr=rate / 2.6**index, betas=(momentum, 0.99))
            expected[name].grad = torch.tensor(grads[name]) if index < unfrozen_count else None
        reference.step()
        for name, value in expected.items():
            np.testing.assert_allclose(params[name], value.detach(), atol=2e-6)
