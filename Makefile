PYTHON ?= python3
VENV ?= .venv
BENCH := build/bench
export PLATFORMS ?= build/platforms
BIN := $(VENV)/bin
TEST_PACKAGES := chromium libportaudio2 pulseaudio pulseaudio-utils libasound2-plugins jackd2 gcc libasound2-dev prometheus systemd

.PHONY: demo test test-quick test-windows test-arm bytecode lint system-packages schemas demo-model bench peers acoustic-peers gpu-check gpu-check-on-cpu

demo: $(VENV)/.installed
	$(BIN)/songbox demo

# More workers than cores, since the daemon's tests mostly wait for audio that plays in real time.
test: system-packages lint bytecode
	$(BIN)/pytest --numprocesses 6 --dist worksteal

test-quick: bytecode
	$(BIN)/pytest --numprocesses 2 -m "not slow"

# These two install another system's Python in $(PLATFORMS). See docs/reference/systems.md.
test-windows: TEST_PACKAGES := wine wine64 gcc-mingw-w64-x86-64-win32
test-windows: system-packages
	PYTHON=$(PYTHON) tests/platforms/windows.sh -m pytest --numprocesses 3 --dist worksteal

test-arm: TEST_PACKAGES := qemu-user-static libc6-arm64-cross libstdc++6-arm64-cross
test-arm: system-packages $(VENV)/.installed-dev
	PYTHON=$(BIN)/python tests/platforms/test_arm.sh

# The tests start Python hundreds of times, and PYTHONDONTWRITEBYTECODE would have each start compile songbox.
bytecode: $(VENV)/.installed-dev
	$(BIN)/python -m compileall -q daemon training tests/helpers

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --cache-dir .import_linter_cache

# Add `peers` before `bench` to compare with TweetyNet and Moove. Their trained models are kept between runs.
bench: system-packages $(VENV)/.installed-dev
	rm -rf $(BENCH)/models $(BENCH)/song $(BENCH)/*.json
	$(BIN)/python benchmarks/run.py $(BENCH)

# This installs nothing, so it needs no network. $(PYTHON) must have songbox with its `train` and `cuda` extras.
gpu-check:
	$(PYTHON) benchmarks/gpu.py

gpu-check-on-cpu: $(VENV)/.installed-dev
	$(BIN)/python benchmarks/gpu.py --on-cpu

peers:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -r benchmarks/peers/requirements.txt

acoustic-peers:
	$(PYTHON) -m venv .venv-acoustic-peers
	.venv-acoustic-peers/bin/pip install -r benchmarks/peers/acoustic-requirements.txt

schemas: $(VENV)/.installed
	$(BIN)/python -m songbox.cli.schemas schemas

demo-model: $(VENV)/.installed-dev
	song=$$(mktemp -d) && trap 'rm -r "$$song"' EXIT && \
	$(BIN)/python -m songbox.demo.synth "$$song" && \
	$(BIN)/songbox train "$$song" --out "$$song/finch.songbox" --seed 0 && \
	mv "$$song/finch.songbox" daemon/songbox/demo/

# Without these, the tests that need a virtual sound card, Chromium, Prometheus or systemd are skipped.
# Debian starts its prometheus service on installation; the tests run their own and do not need it.
system-packages:
	@missing=$$(for package in $(TEST_PACKAGES); do \
		dpkg-query -W -f '$${Status}' $$package 2>/dev/null | grep -q 'ok installed' || printf ' %s' $$package; \
	done); \
	if [ -z "$$missing" ]; then :; \
	elif [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
		apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $$missing; \
	else \
		echo "Some tests need system packages. On Debian or Ubuntu, run:"; \
		echo "  sudo apt-get install --no-install-recommends$$missing"; \
	fi

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[dev]'
	touch $@ $(VENV)/.installed
