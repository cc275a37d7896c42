# make            build/quern
# make deps       install the libraries that the build needs (Debian, Ubuntu)
# make install    the program, the library, the man page and completions, under PREFIX (/usr/local) and DESTDIR
# make uninstall  remove them, given the same PREFIX and DESTDIR
# make deb        a Debian package, in build/dist
# make wheel      a wheel that holds the program and its libraries, in build/dist
# make demo       install them, build, then quantize and evaluate a small model
# make test       install what the tests need, then C tests, and Python tests beside the linters
# make test-long  the Python tests that take minutes each
# make fuzz       a brief turn of each fuzz target; FUZZ_ARGS="--seconds 600 csv" gives a long one
# make test-gpu   the GPU's tests and benchmark, on a real card; see docs/gpu.md
# make gpu-kit    build/gpu-kit.tar.xz, with which `make test-gpu GPU_KIT=FILE` needs no compiler or libraries
# make lint       formatters and linters, changing nothing
# make format     format all C and Python in place
# make bench      quern beside llm-compressor; BENCH_ARGS="--only quern" leaves the slow one out
# make clean      remove build/

JOBS ?= $(shell nproc)
PREFIX ?= /usr/local
DEMO_MODEL := HuggingFaceTB/SmolLM2-135M-Instruct
JUDGE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/quern/judge/bin
# Two files of tests run at a time, so no thread may wait by spinning.
PYTEST := OMP_WAIT_POLICY=passive QUERN_BUILD=build QUERN_SANITIZED_BUILD=build/sanitize \
	"$(JUDGE)/pytest" --numprocesses 2 --dist loadfile

# A third of clang's default, which `make lint` keeps. At that depth the analyzer would be half of `make test`.
BRIEF_ANALYSIS := 75000

# Every option is given each time, because CMake remembers those of the last call.
RELEASE := cmake -S . -B build -DCMAKE_BUILD_TYPE=Release -DQUERN_SANITIZE=OFF
SANITIZED := cmake -S . -B build/sanitize -DCMAKE_BUILD_TYPE=Debug -DQUERN_SANITIZE=ON
PLAIN := -DQUERN_TESTS=OFF -DQUERN_WERROR=OFF
STRICT := -DQUERN_TESTS=ON -DQUERN_WERROR=ON

# Makes two targets at once, so that each uses the processors that the other leaves idle. Fails if either does.
together = echo $(1) $(2) | xargs -n 1 -P 2 $(MAKE)

MAKEFLAGS += --no-print-directory
# Prerequisites run in the order written. The builds and clang-tidy are parallel within themselves.
.NOTPARALLEL:
.PHONY: all deps install uninstall deb wheel demo test test-long fuzz lint format bench clean test-deps test-builds
.PHONY: test-gpu gpu-kit gpu-build

all:
	@scripts/packages.sh check build
	$(RELEASE) $(PLAIN)
	cmake --build build --parallel $(JOBS)

deps:
	@scripts/packages.sh install build

install: all
	cmake --install build --prefix "$(PREFIX)"

uninstall:
	@scripts/uninstall.sh build "$(PREFIX)"

deb: all
	cpack --config build/CPackConfig.cmake -B build/dist

wheel:
	@scripts/packages.sh check build
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) scripts/wheel.sh build

demo: deps all
	build/quern quantize $(DEMO_MODEL) --scheme W4A16 --group-size 32 -o build/demo --force
	build/quern eval $(DEMO_MODEL) build/demo

test: test-builds fuzz
	cd build && ctest --output-on-failure --no-tests=error --parallel $(JOBS)
	cd build/sanitize && ctest --output-on-failure --no-tests=error --parallel $(JOBS)
	@export ANALYZER_STEPS=$(BRIEF_ANALYSIS); $(call together,run-pytest,run-linters)

test-long: test-builds
	$(PYTEST) -m long $(PYTEST_ARGS)

fuzz: test-deps
	$(RELEASE) $(STRICT)
	cmake --build build --parallel $(JOBS) --target cli
	cmake -S . -B build/fuzz -DCMAKE_C_COMPILER=clang -DQUERN_CUDA=OFF -DQUERN_TESTS=ON -DQUERN_FUZZ_ARCHIVE="$(CURDIR)/build/libquern.a"
	cmake --build build/fuzz --parallel $(JOBS) --target fuzzers
	PYTHONPATH=judges:tests/python "$(JUDGE)/python" tests/fuzz/run.py build/quern build/fuzz --jobs $(JOBS) $(FUZZ_ARGS)

test-gpu: $(if $(GPU_KIT),,gpu-build)
	scripts/gpu.sh run "$(or $(GPU_KIT),build)" $(GPU_STEPS)

gpu-kit: gpu-build
	scripts/gpu.sh pack build build/gpu-kit.tar.xz

gpu-build:
	$(RELEASE) $(STRICT)
	cmake --build build --parallel $(JOBS)

lint: test-deps
	$(RELEASE) $(STRICT)
	@$(MAKE) run-linters

format: test-deps
	scripts/lint.sh format "$(JUDGE)"

bench: test-deps
	$(RELEASE) $(STRICT)
	cmake --build build --parallel $(JOBS)
	PYTHONPATH=judges "$(JUDGE)/python" bench/benchmark.py $(BENCH_ARGS)

clean:
	rm -rf build

# The steps of the targets above.
.PHONY: test-packages environments c-builds run-pytest run-linters

test-deps: test-packages environments

test-builds: test-packages
	@$(call together,environments,c-builds)

test-packages:
	@scripts/packages.sh install test

environments:
	@scripts/environment.sh judge
	@scripts/environment.sh vllm

c-builds:
	$(RELEASE) $(STRICT)
	cmake --build build --parallel $(JOBS)
	$(SANITIZED) $(STRICT)
	cmake --build build/sanitize --parallel $(JOBS)

run-pytest:
	$(PYTEST) $(PYTEST_ARGS)

# Their work comes in small pieces, so they give way to the tests and fill the gaps.
run-linters:
	JOBS=$(JOBS) nice scripts/lint.sh check "$(JUDGE)"
