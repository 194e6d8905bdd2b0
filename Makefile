# Needs make, and either uv or any python3. See docs/guides/install.md.
BIN := .venv/bin
PACKAGES := .venv/packages
DEMO_READY := .venv/demo-ready
INSTALLED := .venv/installed
TORCH := .venv/torch
DEV_TOOLS := .venv/dev-tools
PEERS := .venv-peers/installed
RELEASE := .venv-release/.venv/installed
ROBOT := .venv-robot/installed
KILTED := .venv-kilted/installed
PY312 := .venv-py312/installed
OLDEST := .venv-oldest/installed
# tests/support/scheduling.py distributes the tests among the workers.
TESTING := OMP_NUM_THREADS=1
PYTEST := pytest -n auto --maxprocesses 8 --dist loadgroup --no-loadscope-reorder
CAMPAIGN := $(BIN)/python -m campaigns
GRAPH_TESTS := tests/nodes tests/ros tests/launcher tests/campaigns \
	tests/recordings/test_bag_writer.py tests/workflows/test_demo.py
# Modules are compiled to bytecode on first import, which is cheaper than compiling every library.
unexport PYTHONDONTWRITEBYTECODE

# Beside a sourced ROS 2, use its interpreter and its rclpy: the wheels' libraries conflict with
# ROS's own. The directory that holds rclpy, lib/pythonX.Y/site-packages, names that interpreter.
ROS_RCLPY := $(if $(ROS_DISTRO),$(firstword $(wildcard $(addsuffix /rclpy,$(subst :, ,$(PYTHONPATH))))))
ROS_PYTHON := $(filter python3.%,$(subst /, ,$(ROS_RCLPY)))
ifneq ($(ROS_RCLPY),)
PYTHON ?= $(firstword $(wildcard $(addprefix /usr/bin/,$(ROS_PYTHON))) $(ROS_PYTHON) python3)
VENV_OPTIONS := --system-site-packages
REQUIRE_NO_ROS = $(error This target installs ROS as wheels: use a shell that has not sourced ROS)
else
PYTHON ?= $(file < .python-version)
ROS_EXTRA := ros
endif
comma := ,
EXTRAS := ray$(addprefix $(comma),$(ROS_EXTRA))

LOCAL_UV := .venv-uv/bin/uv
UV ?= $(or $(shell command -v uv),$(CURDIR)/$(LOCAL_UV))
CREATE_VENV = test -x $(@D)/bin/python || $(UV) venv --seed $(VENV_OPTIONS) --python $(PYTHON) $(@D)
INSTALL = $(UV) pip install --python $(@D)/bin/python
INSTALL_PINNED = $(INSTALL) --constraint constraints.txt

.PHONY: install robot torch demo test test-quick test-robot test-py312 test-kilted test-oldest \
	lint faults endurance bench pins

install: $(INSTALLED)

robot: $(ROBOT)

torch: $(TORCH)

demo: $(DEMO_READY)
	$(BIN)/ddpg-control demo

test: $(INSTALLED) $(DEV_TOOLS) $(TORCH)
	$(TESTING) $(BIN)/$(PYTEST) $(ARGS)

test-quick: $(INSTALLED) $(DEV_TOOLS) $(TORCH)
	$(TESTING) DDPG_CONTROL_DATA= $(BIN)/$(PYTEST) -n $(shell nproc) --hypothesis-profile quick \
		-m "not (starts_process or real_time or long)" $(ARGS)

test-robot: $(INSTALLED) $(DEV_TOOLS) $(ROBOT)
	DDPG_CONTROL_ROBOT_VENV=$(CURDIR)/.venv-robot $(BIN)/pytest tests/launcher/test_robot_install.py $(ARGS)

test-py312: $(PY312)
	$(TESTING) $(<D)/bin/$(PYTEST) $(GRAPH_TESTS) $(ARGS)

test-kilted: $(KILTED)
	$(TESTING) $(<D)/bin/$(PYTEST) $(GRAPH_TESTS) $(ARGS)

test-oldest: $(OLDEST)
	$(TESTING) $(<D)/bin/$(PYTEST) $(ARGS)

lint: $(DEV_TOOLS) $(TORCH)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

faults: $(INSTALLED) $(DEV_TOOLS)
	$(CAMPAIGN) heading-crossed
	$(CAMPAIGN) heading $(ARGS)
	$(CAMPAIGN) follow-crossed
	$(CAMPAIGN) follow $(ARGS)
	$(CAMPAIGN) joint-crossed
	$(CAMPAIGN) joint $(ARGS)
	$(CAMPAIGN) arm-crossed
	$(CAMPAIGN) arm $(ARGS)

endurance: $(INSTALLED) $(DEV_TOOLS)
	$(CAMPAIGN) endurance $(ARGS)
	$(CAMPAIGN) joint-healthy
	$(CAMPAIGN) arm-rate

bench: $(INSTALLED) $(DEV_TOOLS) $(TORCH) $(PEERS) $(RELEASE)
	$(BIN)/python -m benchmarks $(ARGS)

# Pins the latest release of every library, for each supported version of Python.
pins: | $(UV)
	$(UV) pip compile --quiet --upgrade --universal --python-version 3.12 --no-header --no-annotate \
		$(addprefix --extra=,dev ray ros torch) --output-file constraints.txt pyproject.toml

# Run outside the clone, where pyenv would apply .python-version to python3.
$(CURDIR)/$(LOCAL_UV):
	cd / && python3 -m venv $(CURDIR)/.venv-uv
	.venv-uv/bin/pip install --quiet uv

$(PACKAGES): pyproject.toml constraints.txt | $(UV)
	$(CREATE_VENV)
	$(INSTALL_PINNED) --editable '.[$(EXTRAS)]'
	touch $@

# The import writes torch's bytecode once. Otherwise all test workers compile it concurrently.
$(TORCH): $(PACKAGES)
	$(INSTALL_PINNED) --requirement pyproject.toml --extra torch
	$(BIN)/python -c "import torch"
	touch $@

$(DEV_TOOLS): $(PACKAGES)
	$(INSTALL_PINNED) --requirement pyproject.toml --extra dev
	touch $@

$(DEMO_READY): $(PACKAGES)
	$(BIN)/python -m ddpg_control.workflows.precompile heading learner
	touch $@

$(INSTALLED): $(DEMO_READY)
	$(BIN)/python -m ddpg_control.workflows.precompile heading_fit joint imports
	touch $@

# The ROS wheels' C headers are removed to save disk space.
$(ROBOT): robot/pyproject.toml constraints.txt | $(UV)
	$(CREATE_VENV)
	$(INSTALL_PINNED) --editable './robot$(ROS_EXTRA:%=[%])'
	rm -rf $(@D)/include
	touch $@

# PYENV_VERSION lets uv find an interpreter that pyenv has installed but not selected.
$(PY312) $(OLDEST): override PYTHON := 3.12
$(PY312) $(OLDEST): export PYENV_VERSION := 3.12
$(PY312): pyproject.toml constraints.txt | $(UV)
	$(REQUIRE_NO_ROS)
	$(CREATE_VENV)
	$(INSTALL_PINNED) --editable '.[dev,ros]'
	$(@D)/bin/python -m ddpg_control.workflows.precompile heading learner heading_fit joint
	touch $@

# The pins, without those of Jazzy's packages.
$(KILTED): pyproject.toml constraints.txt | $(UV)
	$(REQUIRE_NO_ROS)
	$(CREATE_VENV)
	grep -Ev '^(ros-|rosidl|rcl|rcutils|rmw)|-(msgs|srvs|interfaces)==' constraints.txt > $(@D)/pins.txt
	$(INSTALL) --constraint $(@D)/pins.txt --editable '.[dev,kilted]'
	touch $@

# Every lower bound in pyproject.toml, as a pin.
$(OLDEST): pyproject.toml | $(UV)
	$(REQUIRE_NO_ROS)
	$(CREATE_VENV)
	grep -Eo '"[A-Za-z0-9._-]+>=[0-9.]+' $< | grep -v setuptools | sed 's/"//; s/>=/==/' > $(@D)/pins.txt
	$(INSTALL) --constraint $(@D)/pins.txt --editable '.[dev,ray,ros,torch]'
	touch $@

$(PEERS): benchmarks/requirements.txt constraints.txt | $(UV)
	$(CREATE_VENV)
	$(INSTALL_PINNED) --requirement $<
	touch $@

# Release 0.2.0, the baseline of the benchmarks. Its pins are for Python 3.11.
$(RELEASE): | $(UV)
	mkdir -p .venv-release
	git archive eac04e5 | tar --extract --directory .venv-release
	$(UV) venv --seed --clear --no-project --python 3.11 $(@D)
	$(MAKE) -C .venv-release install PYTHON=$(CURDIR)/$(@D)/bin/python
