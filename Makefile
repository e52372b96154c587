# `make demo` and `make test` each do all of their set-up on a fresh Debian 12.

export PATH := $(PATH):$(HOME)/.cargo/bin
VENV := target/venv/bin
MODELS := target/python/models/bin
PYTEST := $(VENV)/pytest --numprocesses=auto
PREFIX ?= $(HOME)/.local
BINARIES := target/release
ARCHITECTURES := x86_64 aarch64

.PHONY: bench bench-caches bench-models demo fleet-demo test test-models test-upgrade check-deploy deb dist wheels conformance fuzz lint install install-client install-build-rules install-docs install-licenses release debug setup test-setup

demo: release $(VENV)/.installed
	scripts/demo.sh target/release

fleet-demo: release
	scripts/fleet-servers.sh
	scripts/fleet-demo.sh target/release

test: debug
	cargo test --workspace --locked
	scripts/demo.sh target/debug
	$(PYTEST)
	$(MODELS)/pytest --numprocesses=auto tests/models

# Every model of tests/models in the simulator too.
test-models: debug
	$(MODELS)/pytest --numprocesses=auto tests/models --every-target

# Today's programs beside those of the last release, which this builds from git history.
test-upgrade: debug
	scripts/released.sh
	cargo test --workspace --locked --test upgrade -- --ignored

# Other projects' programs and compiler output: FOLDER holds conformance/, corpus/ and faults/.
conformance: debug
	$(PYTEST) tests/lowering/conformance --folder="$(or $(FOLDER),$(error say where the files are: make conformance FOLDER=...))"

# Random programs against the reference evaluator, for MINUTES. SEED is the first seed, and JOBS the processes.
fuzz: release test-setup
	KILN_TEST_BINARIES=$(BINARIES) PYTHONPATH=tests/lowering $(VENV)/python -m oracle \
		$(if $(MINUTES),--minutes=$(MINUTES)) $(if $(SEED),--seed=$(SEED)) $(if $(JOBS),--jobs=$(JOBS))

# The wheels, the archives, and each piece of deploy/, with its own tool. The images and the old system need root.
check-deploy: debug dist
	scripts/deploy-tools.sh
	$(VENV)/pytest tests/deploy

# CORPUS is the folder with iree/ and triton/, for the rows that need them. ROWS picks some groups of rows.
bench: release test-setup
	scripts/setup.sh --bench
	$(VENV)/python -m bench $(if $(CORPUS),--corpus="$(CORPUS)") $(ROWS)

# Whole models beside IREE and ONNX Runtime. FOLDER holds the models, and ROWS picks some groups of rows.
bench-models: release test-setup
	$(MODELS)/python -m bench.models "$(or $(FOLDER),$(error say where the models are: make bench-models FOLDER=...))" $(ROWS)

# Other tools' caches beside Redis, nginx and the tools' own local ones. ROWS picks some groups of rows.
bench-caches: release test-setup
	scripts/cache-clients.sh --bench
	$(VENV)/python -m bench.caches $(ROWS)

lint: test-setup
	cargo fmt --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(VENV)/ruff check .
	$(VENV)/ruff format --check .
	$(VENV)/mypy

install: install-client
	install -D -t "$(DESTDIR)$(PREFIX)/bin" "$(BINARIES)/kilnd" "$(BINARIES)/kiln-worker"

install-client: release install-build-rules
	install -D -t "$(DESTDIR)$(PREFIX)/bin" "$(BINARIES)/kiln"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/lib" "$(BINARIES)/libkiln_runtime.so" "$(BINARIES)/libkiln_python.so"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/include" client/launch/src/header/kiln_runtime.h

install-build-rules:
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/cmake/Kiln" client/cmake/*.cmake
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/kiln/bazel" client/bazel/*.bzl client/bazel/*.bazel client/bazel/WORKSPACE
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/kiln/bazel/private" client/bazel/private/*.bzl client/bazel/private/*.bazel
	install -D -t "$(DESTDIR)$(PREFIX)/share/kiln/bazel/private" client/bazel/private/*.sh

install-docs:
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/doc/kiln" docs/*.md LICENSE
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/doc/kiln/examples" examples/*.mlir

# Of the packages that the worker carries parts of.
install-licenses:
	for package in llvm-22-dev spirv-tools rocm-device-libs libzstd-dev zlib1g-dev g++-12; do \
		install -D -m 644 /usr/share/doc/$$package/copyright "$(DESTDIR)$(PREFIX)/share/doc/kiln/licenses/$$package" || exit; \
	done

# For any Linux with glibc 2.28 or later. ARCHITECTURES=x86_64 leaves out the client for aarch64.
wheels: setup
	scripts/wheels.sh $(ARCHITECTURES)

dist: wheels
	scripts/dist.sh $(ARCHITECTURES)

deb: release
	scripts/deb.sh target/release target/deb

release: setup
	cargo build --release --locked --workspace --exclude kiln-tests

debug: test-setup
	cargo build --workspace --locked

setup:
	scripts/setup.sh

test-setup: $(VENV)/.installed
	scripts/setup.sh --tests
	scripts/build-tools.sh
	scripts/fleet-servers.sh
	scripts/python-tools.sh
	scripts/cache-clients.sh

$(VENV)/.installed: scripts/requirements.txt | setup
	python3 -m venv target/venv
	$(VENV)/pip install --quiet --requirement $<
	touch $@
