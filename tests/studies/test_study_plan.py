"""From a study file to its plan."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddpg_control.errors import InputError
from ddpg_control.files import PARAMS_DIRECTORY
from ddpg_control.studies.sweep.plan import make_plan
from ddpg_control.studies.sweep.runner import run_study
from ddpg_control.studies.sweep.study_file import StudyFile


def create_plan(device=None, **values):
    study_file = StudyFile.parse({"tasks": "cartpole", "methods": "ddpg"} | values, "study")
    return make_plan(study_file, "study", device)


def test_every_combination_is_a_variant():
    plan = create_plan(
        tasks=["cartpole", "Pendulum-v1"],
        methods=["ddpg", "per"],
        vary={"gamma": [0.9, 0.95], "noise": {"sigma": [0.1, 0.2, 0.3]}},
    )
    configs = [variant.resolve_config() for variant in plan.variants]
    assert len({(c.task, bool(c.per), c.gamma, c.noise.sigma) for c in configs}) == 24
    assert plan.variants[1].label == "ddpg gamma=0.9 sigma=0.2"


@pytest.mark.parametrize("vary", [{"small_sample.k": [2, 8]}, {"small_sample": {"k": [2, 8]}}])
def test_sampler_setting_does_not_change_baseline(vary):
    plan = create_plan(methods=["ddpg", "small_sample"], vary=vary)
    samplers = [variant.resolve_config().small_sample for variant in plan.variants]
    assert [sampler and sampler.k for sampler in samplers] == [None, 2, 8]


def test_method_settings_override_study_settings():
    entry = {"method": "ddpg", "name": "own", "settings": {"gamma": 0.5, "batch": 8}}
    plan = create_plan(
        methods=[entry], settings={"batch": 16, "tau": 0.3}, vary={"gamma": [0.8, 0.9]}
    )
    (config,) = (variant.resolve_config() for variant in plan.variants)
    assert (config.gamma, config.batch, config.tau) == (0.5, 8, 0.3)


@given(st.integers(1, 40), st.integers(1, 50), st.integers(0, 1000))
def test_groups_contain_each_seed_once(seeds, group_size, first_seed):
    plan = create_plan(seeds=seeds, seeds_per_group=group_size, first_seed=first_seed)
    assert [seed for group in plan.groups for seed in group.seeds] == [
        *range(first_seed, first_seed + seeds)
    ]
    assert max(len(group.seeds) for group in plan.groups) == min(group_size, seeds)


def test_plan_has_no_machine_specific_paths():
    plan = create_plan(tasks="heading")
    assert "car.xml" not in plan.model_dump_json()
    assert plan.variants[0].resolve_config().robot.is_car


def test_bom_and_crlf_give_same_plan(tmp_path):
    text = "tasks: [heading]\nmethods: [ddpg]\nrobot: my.yaml\nvary:\n  actor_rate: [1e-3, 0]\n"
    (tmp_path / "my.yaml").write_text("max_yaw_rate: 1\nmax_yaw_accel: 2\n")
    (tmp_path / "a.yaml").write_text(text)
    (tmp_path / "b.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    expected, actual = (make_plan(StudyFile.load(tmp_path / f"{name}.yaml"), name) for name in "ab")
    assert expected == actual
    assert expected.variants[0].resolve_config().robot.max_yaw_rate == 1


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"seed": 3}, "did you mean 'seeds'"),
        ({"methods": ["dppg"]}, "did you mean 'ddpg'"),
        ({"methods": []}, "methods"),
        ({"vary": {"gama": [0.9]}}, "did you mean 'gamma'"),
        ({"vary": {"gamma": [0.9, 2]}}, "gamma: Input should be less than 1"),
        ({"vary": {"gamma": [0.9, 0.9]}}, "is run twice"),
        ({"vary": {"small_sample.k": [2]}}, "none of the methods uses the setting"),
        ({"vary": dict.fromkeys("abcdefghij", tuple(range(10)))}, "over the limit of 1000"),
        ({"tasks": "HalfCheetah-v5", "stay_solved": 2}, "needs solved_at"),
        ({"robot": "my.yaml"}, "robot is for the heading task"),
        ({"device": "tpu"}, "'cpu' or 'cuda'"),
    ],
)
def test_invalid_study_error_names_cause(values, message):
    with pytest.raises(InputError, match=message):
        create_plan(**values)


def test_invalid_learner_is_rejected_before_training(tmp_path):
    with pytest.raises(InputError, match="goal"):
        run_study(create_plan(methods=["ddpg", "her"]), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_cuda_without_gpu_is_rejected(tmp_path):
    if pytest.importorskip("torch").cuda.is_available():
        pytest.skip("this machine has a GPU")
    with pytest.raises(InputError, match="no GPU"):
        run_study(create_plan(device="cuda"), tmp_path / "out")


@pytest.mark.parametrize(
    "path", sorted(PARAMS_DIRECTORY.glob("studies/*.yaml")), ids=lambda path: path.stem
)
def test_bundled_studies_can_be_planned(path):
    plan = make_plan(StudyFile.load(path), path)
    assert len(plan.seeds) >= (2 if "quick" in path.stem else 10)
