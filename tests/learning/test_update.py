"""The explicit gradients and updates, compared with references in autograd and torch.optim."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest
from torch import nn

from ddpg_control.errors import InputError
from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.core.arrays import to_numpy
from ddpg_control.learning.core.engine import load_backend
from ddpg_control.learning.core.networks import MlpSpec
from ddpg_control.learning.core.numba_backend.backend import NumbaMlp, ThreadedMlp
from ddpg_control.learning.core.settings import Compute
from ddpg_control.learning.runs.training import Training
from ddpg_control.policy.exploration import Experience

SMALL_SETTINGS = {
    "hidden": [16, 16],
    "batch": 32,
    "warmup_rounds": 2,
    "updates": 5,
    "round_steps": 20,
}

parametrize_backend = pytest.mark.parametrize("compiled", [True, False], ids=["numba", "torch"])


def to_tensor(array):
    return torch.tensor(to_numpy(array))


def randomize_weights(mlp, std):
    to_numpy(mlp.flat)[:] = np.random.default_rng(0).normal(0, std, mlp.flat.shape)


def draw_uniform(learner, *shape):
    return learner.backend.array(np.random.default_rng(0).random(shape))


def train_pendulum(seeds=(0,), method="ddpg", rounds=3, **overrides) -> Training:
    training = Training(
        resolve_config("Pendulum-v1", method, None, SMALL_SETTINGS | overrides), seeds
    )
    for _ in range(rounds):
        training.run_round()
    return training


def build_reference(mlp, seed_index, activation=nn.ReLU, layer_norm=False):
    modules = []
    for weight, bias in mlp.layers:
        linear = nn.Linear(*weight.shape[1:], bias=bias is not None)
        linear.weight.data = to_tensor(weight[seed_index].T)
        if bias is not None:
            linear.bias.data = to_tensor(bias[seed_index, 0])
        norm = [nn.LayerNorm(weight.shape[1], elementwise_affine=False)] if layer_norm else []
        modules += [*norm, activation(), linear] if modules else [linear]
    return nn.Sequential(*modules)


def flatten_weights(network):
    return torch.cat([parameter.t().flatten() for parameter in network.parameters()]).detach()


def flatten_gradients(network):
    return torch.cat([parameter.grad.t().flatten() for parameter in network.parameters()])


def soft_update(target, source, tau):
    for parameter, source_parameter in zip(target.parameters(), source.parameters(), strict=True):
        parameter.data += tau * (source_parameter.data - parameter.data)


@parametrize_backend
@given(
    sizes=st.lists(st.integers(2, 9) | st.integers(60, 140), min_size=2, max_size=4),
    outputs=st.sampled_from([1, 2, 3, 70]),
    rows=st.integers(1, 9) | st.integers(60, 140),
    seeds=st.integers(1, 3),
    odd=st.booleans(),
    layer_norm=st.booleans(),
)
def test_gradients_match_autograd(compiled, sizes, outputs, rows, seeds, odd, layer_norm):
    """The sizes straddle one and two times the SIMD lane count."""
    torch.manual_seed(0)
    backend = load_backend(Compute(compiled=compiled))
    torch.set_flush_denormal(False)
    rngs = [np.random.default_rng(seed) for seed in range(seeds)]
    spec = MlpSpec([*sizes, outputs], "tanh" if odd else "relu", not odd, layer_norm)
    mlp = backend.create_mlp(spec, rngs)
    randomize_weights(mlp, max(sizes) ** -0.5)
    x, output_gradient = torch.randn(seeds, rows, sizes[0]), torch.randn(seeds, rows, outputs)
    # An earlier pass through the same workspace must not affect the result.
    mlp.backward(mlp.forward(backend.array(x + 1))[1], backend.array(output_gradient))
    y, tape = mlp.forward(backend.array(x))
    weight_gradient = to_tensor(mlp.backward(tape, backend.array(output_gradient)))
    input_gradient = to_tensor(mlp.backward_to_input(tape, backend.array(output_gradient), 1))
    for seed_index in range(seeds):
        reference = build_reference(mlp, seed_index, nn.Tanh if odd else nn.ReLU, layer_norm)
        reference_input = x[seed_index].clone().requires_grad_()
        (expected := reference(reference_input)).backward(output_gradient[seed_index])
        tolerances = {"atol": 2e-3, "rtol": 2e-3}
        torch.testing.assert_close(to_tensor(y[seed_index]), expected.detach(), **tolerances)
        expected_gradient = flatten_gradients(reference)
        torch.testing.assert_close(weight_gradient[seed_index], expected_gradient, **tolerances)
        torch.testing.assert_close(
            input_gradient[seed_index], reference_input.grad[:, 1:], **tolerances
        )


@given(rows=st.integers(1, 9) | st.integers(240, 300), layer_norm=st.booleans())
def test_a_threaded_network_matches_a_single_threaded_one(rows, layer_norm):
    spec = MlpSpec([3, 256, 256, 2], layer_norm=layer_norm)
    x = np.random.default_rng(rows).standard_normal((2, rows, 3), np.float32)
    results = []
    for mlp_class in ThreadedMlp, NumbaMlp:
        rngs = [np.random.default_rng(seed) for seed in range(2)]
        mlp = mlp_class(spec, rngs)
        y, tape = mlp.forward(x)
        results.append(
            [y, mlp.backward(tape, x[..., :2]), mlp.backward_to_input(tape, x[..., :2], 1)]
        )
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_the_compiled_tanh_has_float32_accuracy():
    mlp = NumbaMlp(MlpSpec([1, 1, 1], "tanh", bias=False), [np.random.default_rng(0)])
    mlp.flat[:] = 1
    x = np.float32([0, np.inf, np.nan, *np.geomspace(1e-8, 50, 2000)])[None, :, None]
    for signed in x, -x:
        np.testing.assert_allclose(mlp.forward(signed)[0], np.tanh(signed), rtol=1e-6)


@parametrize_backend
@pytest.mark.parametrize("weight_decay", [0, 0.3])
def test_updates_match_reference_ddpg(compiled, weight_decay):
    settings = {"gamma": 0.9, "tau": 0.1, "actor_rate": 1e-3, "critic_rate": 2e-3, "effort": 0.0}
    settings["weight_decay"] = weight_decay
    learner = train_pendulum((3, 4), updates=0, compute={"compiled": compiled}, **settings).learner
    actor, critic = build_reference(learner.actor, 1), build_reference(learner.critic, 1)
    target_actor, target_critic = copy.deepcopy(actor), copy.deepcopy(critic)
    actor_optimizer = torch.optim.AdamW(actor.parameters(), 1e-3, weight_decay=weight_decay)
    critic_optimizer = torch.optim.AdamW(critic.parameters(), 2e-3, weight_decay=weight_decay)
    draws = draw_uniform(learner, 2, 10, 32, 1)
    for update in range(10):
        batch = learner.replay.gather_rows(learner.sampler.sample_index(draws[:, update]))
        s, a, r, s_next = (
            to_tensor(x[1])
            for x in (batch.observation, batch.action, batch.reward, batch.next_observation)
        )
        with torch.no_grad():
            target = r + 0.9 * target_critic(torch.cat([s_next, target_actor(s_next).tanh()], 1))
        critic_optimizer.zero_grad()
        nn.functional.mse_loss(critic(torch.cat([s, a], 1)), target).backward()
        critic_optimizer.step()
        actor_optimizer.zero_grad()
        (-critic(torch.cat([s, actor(s).tanh()], 1)).mean()).backward()
        actor_optimizer.step()
        soft_update(target_actor, actor, 0.1)
        soft_update(target_critic, critic, 0.1)
    learner.update(draws)
    pairs = zip(
        (learner.actor, learner.critic, learner.target_actor, learner.target_critic),
        (actor, critic, target_actor, target_critic),
        strict=True,
    )
    for network, reference in pairs:
        torch.testing.assert_close(
            to_tensor(network.flat[1]), flatten_weights(reference), atol=2e-5, rtol=0
        )


@parametrize_backend
def test_updates_match_reference_td3(compiled):
    """The actor saturates, so that both clips are active. A block ends between actor updates."""
    options = {"target_noise": 0.4, "noise_clip": 0.5, "policy_delay": 3}
    settings = {"gamma": 0.9, "tau": 0.1, "critic_rate": 2e-3, "compute": {"compiled": compiled}}
    learner = train_pendulum((3, 4), "td3", updates=0, td3=options, **settings).learner
    randomize_weights(learner.actor, 0.3)
    learner.target_actor.flat[:] = learner.actor.flat
    for critic in learner.critics:  # Large enough for the noise and the minimum to matter.
        critic.network.layers[-1][0][:] *= 300
        critic.target.flat[:] = critic.network.flat
    networks = [learner.actor, *(critic.network for critic in learner.critics)]
    actor, q1, q2 = references = [build_reference(network, 1) for network in networks]
    target_actor, target_q1, target_q2 = targets = copy.deepcopy(references)
    actor_optimizer = torch.optim.Adam(actor.parameters(), 1e-3)
    critic_optimizer = torch.optim.Adam([*q1.parameters(), *q2.parameters()], 2e-3)
    draws, first_is_lower = draw_uniform(learner, 2, 10, 32, 3), []
    for update in range(10):
        batch = learner.replay.gather_rows(learner.sampler.sample_index(draws[:, update]))
        columns = batch.observation, batch.action, batch.reward, batch.next_observation
        s, a, r, s_next = (to_tensor(column[1]) for column in columns)
        _, u1, u2 = to_tensor(draws[1, update]).split(1, 1)
        noise = 0.4 * (-2 * (1 - u1).log()).sqrt() * (2 * torch.pi * u2).cos()
        with torch.no_grad():
            a_next = (target_actor(s_next).tanh() + noise.clamp(-0.5, 0.5)).clamp(-1, 1)
            values = [q(torch.cat([s_next, a_next], 1)) for q in (target_q1, target_q2)]
        first_is_lower += (values[0] < values[1]).flatten().tolist()
        y = r + 0.9 * torch.minimum(*values)
        critic_optimizer.zero_grad()
        sum(nn.functional.mse_loss(q(torch.cat([s, a], 1)), y) for q in (q1, q2)).backward()
        critic_optimizer.step()
        if update % 3 == 2:
            actor_optimizer.zero_grad()
            (-q1(torch.cat([s, actor(s).tanh()], 1)).mean()).backward()
            actor_optimizer.step()
            for target, reference in zip(targets, references, strict=True):
                soft_update(target, reference, 0.1)
    assert set(first_is_lower) == {False, True}
    learner.update(draws[:, :4], 0)
    learner.update(draws[:, 4:], 1)
    networks += [learner.target_actor, *(critic.target for critic in learner.critics)]
    for network, reference in zip(networks, references + targets, strict=True):
        actual, expected = to_tensor(network.flat[1]), flatten_weights(reference)
        torch.testing.assert_close(actual, expected, atol=2e-5, rtol=0)


def test_td3_target_noise_is_gaussian():
    learner = train_pendulum(method="td3", rounds=0, td3={"noise_clip": 10}).learner
    noise = learner.target_noise.sample_rows(learner, draw_uniform(learner, 1, 20_000, 2))
    assert kstest(noise.ravel() / 0.2, "norm").pvalue > 0.001


@pytest.mark.parametrize("method", ["td3", "td3+per"])
def test_the_policy_delay_spans_rounds_and_blocks(method):
    training = train_pendulum(method=method, rounds=7, updates=1, buffer=200)
    learner = training.learner
    assert [critic.optimizer.step_count.item() for critic in learner.critics] == [6, 6]
    assert learner.actor_optimizer.step_count.item() == 3


@pytest.mark.parametrize("excess", [-0.5, 0.4, 3.0])
def test_the_jitter_gradient_matches_autograd(excess):
    """Below the allowed jitter, above it, and so far above it that the loss is linear."""
    config = resolve_config("heading", None, None, {"stillness.weight": 0.7})
    learner = Training(config, [0]).learner
    randomize_weights(learner.actor, 0.1)
    loss = learner.losses[-1]
    rows = to_tensor(
        loss.sample_rows(learner, draw_uniform(learner, 1, config.batch, loss.draw_count))
    )
    actor = build_reference(learner.actor, 0, nn.Tanh)
    max_change = float(learner.task.actuation.scale[0])
    mean_square = (rows[0, :, -1:] + max_change * actor(rows[0, :, :-1]).tanh()).square().mean()
    jitter = (mean_square.item() / (1 + excess)) ** 0.5
    relative_excess = (mean_square / jitter**2 - 1).relu()
    (0.7 * 2 * nn.functional.huber_loss(relative_excess, torch.zeros(()))).backward()
    loss._options = loss._options.model_copy(update={"jitter": jitter})
    expected = flatten_gradients(actor)
    assert expected.any() == (excess > 0)
    torch.testing.assert_close(
        to_tensor(loss.compute_weight_gradient(learner, rows.numpy())[0]),
        expected,
        atol=1e-4,
        rtol=1e-3,
    )


def test_the_effort_gradient_matches_autograd():
    learner = train_pendulum(updates=0, effort=0.3, normalize=False, critic_rate=0.0).learner
    randomize_weights(learner.actor, 0.3)
    actor, critic = build_reference(learner.actor, 0), build_reference(learner.critic, 0)
    draws = draw_uniform(learner, 1, 1, 32, 1)
    batch = learner.replay.gather_rows(learner.sampler.sample_index(draws[:, 0]))
    features = to_tensor(learner.encoder(batch.observation)[0])
    logit = actor(features)
    (0.3 * logit.square() - critic(torch.cat([features, logit.tanh()], 1))).mean().backward()
    learner.update(draws)
    gradient = 10 * to_tensor(learner.actor_optimizer.first_moment[0])  # (1 - β₁) = 0.1
    torch.testing.assert_close(gradient, flatten_gradients(actor))


@pytest.mark.parametrize(("terminated", "expected"), [(False, -10.8), (True, -1.0)])
def test_truncation_bootstraps_and_termination_does_not(terminated, expected):
    learner = train_pendulum(rounds=0, gamma=0.98).learner
    learner.target_critic.flat[:] = 0
    learner.target_critic.layers[-1][1][:] = -10
    ones = np.ones((2, 3), np.float32)
    learner.add_experience(
        0, Experience(ones, ones[:1, :1], np.float32([-1]), terminated, not terminated)
    )
    inputs = learner.prepare_batch(learner.replay, np.zeros((1, 1), int), np.zeros((1, 1, 0)))
    assert learner.compute_target(inputs).item() == pytest.approx(expected)


@pytest.mark.parametrize("method", ["ddpg", "per", "small_sample", "td3"])
def test_seeds_in_a_batch_are_independent(method):
    run_a, run_b = (train_pendulum(seeds, method, rounds=6) for seeds in ((5, 1), (5, 2)))
    assert run_a.export_policy(0).to_bytes() == run_b.export_policy(0).to_bytes()
    assert run_a.export_policy(1).to_bytes() != run_b.export_policy(1).to_bytes()


def test_the_exported_policy_matches_the_actor():
    training = train_pendulum(method="default", rounds=6)
    observations = np.random.default_rng(0).standard_normal((1, 20, 3), np.float32)
    learner = training.learner
    expected = 2 * np.tanh(learner.actor.forward(learner.encoder(observations))[0][0])
    actions = [training.export_policy().act(observation) for observation in observations[0]]
    np.testing.assert_allclose(actions, expected, atol=1e-5)


def test_bfloat16_gradients_are_close_to_float32_ones():
    x = torch.randn(1, 64, 5, generator=torch.Generator().manual_seed(0))
    gradients = []
    for bfloat16 in False, True:
        mlp = load_backend(Compute(bfloat16=bfloat16)).create_mlp(
            MlpSpec([5, 128, 128, 128, 1]), [np.random.default_rng(0)]
        )
        y, tape = mlp.forward(x)
        gradients.append(mlp.backward(tape, y - x[..., :1]))
    assert 0 < (gradients[1] - gradients[0]).norm() < 0.05 * gradients[0].norm()


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_cuda_is_rejected_without_a_gpu():
    with pytest.raises(InputError, match="no GPU"):
        train_pendulum(compute={"device": "cuda"})


parametrize_method = pytest.mark.parametrize(
    ("task", "method"),
    [
        *(("cartpole", method) for method in ("ddpg", "default", "per", "small_sample")),
        *(("cartpole", method) for method in ("td3", "default+td3+small_sample")),
        *(("heading", method) for method in ("default", "model_free")),
        ("InvertedPendulum-v5", "default"),
        ("fetch_pick_and_place", "default"),
        *(
            ("fetch_reach", method)
            for method in ("default", "her", "shaping", "cloning", "curiosity", "hierarchical")
        ),
    ],
)


def create_training(task, method, **compute) -> Training:
    overrides = {"warmup_rounds": 2, "updates": 2, "compute": compute}
    return Training(resolve_config(task, method, None, overrides), [0, 1])


def measure_critic_change(training: Training):
    initial = to_tensor(training.learner.critic.flat)
    for _ in range(5):
        training.run_round()
    return to_tensor(training.learner.critic.flat) - initial


@parametrize_method
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_torch_matches_numba(task, method, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    expected = measure_critic_change(create_training(task, method))
    actual = measure_critic_change(create_training(task, method, device=device, compiled=False))
    assert (actual - expected).norm() < 0.05 * expected.norm()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_seeds_can_be_dropped_on_a_gpu():
    training = train_pendulum(range(8), compute={"device": "cuda"})
    for count in range(7, 0, -1):
        before = training.export_policy().to_bytes()
        training.select_seeds(range(count))
        assert training.export_policy().to_bytes() == before
        training.run_round()
        assert training.export_policy().to_bytes() != before


def test_td3_learns_to_swing_up_the_pendulum():
    training = Training(
        resolve_config("Pendulum-v1", "default+td3", None, {"solved_at": -300}), [0]
    )
    while not (training.is_evaluation_due and training.evaluate_policy(stop_early=True).solved):
        assert training.histories[0].steps < 8000
        training.run_round()
