# A short front end to CMake. `make help` lists the targets.
JOBS ?= $(shell nproc)
export JOBS
PREFIX ?= /usr/local
FUZZ_SECONDS ?= 5
INSTALLED ?= build/installed.txt
PEERS := build/peers/bin
# These programs and tests take the longest under the sanitizers, so make sanitize leaves them to make check-full.
SLOW_SANITIZED := /test_(cuda|memory|translate|endurance)/|/(sixteen_emulated_lanes|stops_and_kills|no_sequence_of_commands)
# TESTS=REGEX chooses tests by their names, FOLDER/PROGRAM/SENTENCE.
chosen = $(if $(value TESTS),-R '$(value TESTS)',$(1))
MAKEFLAGS += --no-print-directory

# $(call build,PRESET,TARGETS) configures and builds a preset of CMakePresets.json; without TARGETS, the preset's own.
build = cmake --preset $(1) --log-level=WARNING >/dev/null && cmake --build --preset $(1) -j $(JOBS) $(2:%=--target %)

.PHONY: $(shell sed -n 's/^\([a-z0-9-]*\):.*/\1/p' Makefile)
.NOTPARALLEL:

all: ## Build build/snug, installing the packages that are missing
	@scripts/setup.sh build
	@$(call build,default)

demo: all ## Train on the King James Bible and print a sample
	@scripts/demo.sh

installables: all
	@$(call build,default,installables)

install: installables ## Install the program, libsnug, the manual and completions under PREFIX, by default /usr/local
	@cmake --install build --strip --prefix "$(patsubst ~/%,$(HOME)/%,$(PREFIX))" >/dev/null
	@# Keep a list for make uninstall. CMake's own list lacks DESTDIR, and make package overwrites it.
	@awk '{ print ENVIRON["DESTDIR"] $$0 }' build/install_manifest.txt >$(INSTALLED)
	@test -n "$(DESTDIR)" || test "$$(id -u)" != 0 || ldconfig
	@echo "Installed $(DESTDIR)$(PREFIX)/bin/snug"

uninstall: ## Remove the files of the last make install
	@test -e $(INSTALLED) || { echo "Nothing has been installed from this folder." >&2; exit 1; }
	@xargs -d '\n' rm -f <$(INSTALLED) && rm $(INSTALLED)

package: installables ## Make a Debian package, build/snug_VERSION_ARCHITECTURE.deb
	@scripts/setup.sh package
	@cd build && cpack >/dev/null && rm -rf _CPack_Packages && ls "$$PWD"/snug_*.deb

test-programs:
	@scripts/setup.sh build test
	@$(call build,default,tests)

test: test-programs ## Run the tests, or those whose names match TESTS=REGEX
	@scripts/test.sh default $(call chosen)

gpu-tools: test-programs peers
	@scripts/setup.sh opencl mpi
	@scripts/nvrtc.sh

test-gpu: gpu-tools ## Run every op case and family on PoCL, on stand-ins for NVIDIA cards, and on ranks of Open MPI
	@scripts/test.sh gpu $(call chosen)

gpu-check: all ## Pack the checks and the benchmark for a machine with a GPU, into build/gpu-check
	@scripts/setup.sh text
	@scripts/gpu-check.sh

sanitize: ## Run the tests under ASan and UBSan, with every tensor in an allocation of its own
	@scripts/setup.sh build test
	@$(call build,sanitize)
	@scripts/test.sh sanitize $(call chosen,-E '$(SLOW_SANITIZED)')

race: ## Run the tests of threads under ThreadSanitizer
	@scripts/setup.sh build test
	@$(call build,race)
	@setarch -R scripts/test.sh race $(call chosen)

fuzz: ## Fuzz each parser for FUZZ_SECONDS, or only those in FUZZED
	@scripts/setup.sh build test fuzz
	@$(call build,fuzz)
	@scripts/fuzz.sh $(FUZZ_SECONDS) $(FUZZED)

peers:
	@scripts/peers.sh

transformers4: peers
	@scripts/transformers4.sh

conformance: test-programs transformers4 ## Compare with PyTorch, transformers and other reference tools, and test make install
	@scripts/setup.sh package shells mpi
	@$(PEERS)/python -m pytest -q -rs -n $(JOBS) --dist loadfile -m 'not full' tests/conformance

lint: peers ## Check the layout, formatting, scripts, compiler warnings and static analysis
	@scripts/setup.sh build test lint
	@scripts/lint.sh
	@$(call build,lint) || { cmake -B build -DSNUG_WERROR=OFF >/dev/null; false; }
	@scripts/lint.sh --analyze

format: peers ## Format the sources in place
	@scripts/setup.sh lint
	@scripts/lint.sh --format

docs: all ## Write docs/options.md from the option table, and the outputs in docs/planning.md
	@scripts/options-page.sh >docs/options.md
	@scripts/answers-page.sh >build/planning.md && mv build/planning.md docs/planning.md

check-full: gpu-tools transformers4 ## The tests with ten times the seeds, other processors, all cards, and the slow comparisons
	@scripts/setup.sh oclgrind package shells browser
	@SNUG_TEST_EFFORT=10 SNUG_TEST_GPUS=all scripts/test.sh default
	@$(MAKE) sanitize TESTS='$(SLOW_SANITIZED)'
	@SNUG_TEST_GPUS=common $(MAKE) sanitize TESTS=/test_multi_device/
	@SNUG_TEST_EFFORT=6 $(MAKE) lint
	@scripts/emulate.sh
	@$(PEERS)/python -m pytest -q -rs tests/conformance

check-faults: test-programs ## Fail every allocation, write, sync and rename of some small commands, one at a time
	@SNUG_TEST_EFFORT=10000 scripts/test.sh default -R /test_faults/

check-install: ## Follow the README on a minimal Debian system, and try the package there. Needs root
	@scripts/fresh-system.sh

bench: bench-updates bench-products bench-quality bench-time-to-loss bench-translation bench-adapting bench-data bench-chats bench-classifying bench-tuning bench-frozen bench-fitting bench-precision bench-int8-products bench-int8-quality bench-ranks bench-prediction ## All benchmarks but bench-decoding and bench-sweep, one after the other

bench-updates: all peers ## Time updates beside PyTorch's, and draw build/speed.svg. MULTI30K= names that corpus's raw files
	@scripts/setup.sh text
	@$(PEERS)/python bench/updates.py $(MULTI30K) $(BENCH)

bench-products: all peers ## Time matrix products beside OpenBLAS and BLIS. Needs micromamba or conda
	@scripts/peers.sh blas
	@$(call build,default,bench_products)
	@$(PEERS)/python bench/products.py

bench-quality: all peers ## Time training up to a target BLEU beside a standard PyTorch recipe. Needs MULTI30K=
	@$(PEERS)/python bench/quality.py $(MULTI30K)

bench-time-to-loss: all peers ## Time pretraining beside nanoGPT's recipe, for 90 minutes, and draw build/time-to-loss.svg
	@$(PEERS)/python bench/time_to_loss.py $(BENCH)

bench-sweep: all peers ## Sweep the settings around the defaults, for about five hours, resumably. Needs MULTI30K=
	@$(PEERS)/python bench/sweep.py $(MULTI30K) $(BENCH)

bench-translation: all peers ## Train on Multi30k, and translate beside CTranslate2. Needs MULTI30K=
	@$(PEERS)/python bench/translation.py $(MULTI30K)

bench-adapting: all peers ## Adapt, clean, tune and serve translation models, and read TMX and SentencePiece. Needs MULTI30K=
	@scripts/setup.sh bench scripts
	@$(PEERS)/python bench/pieces.py
	@$(PEERS)/python bench/opus.py $(MULTI30K)
	@$(PEERS)/python bench/tmx.py $(MULTI30K)
	@$(PEERS)/python bench/adapting.py $(MULTI30K) $(BENCH)

bench-data: all peers ## Time tokenizing beside tiktoken, and prepare 45 million rows. Needs 8 GB of disk
	@scripts/setup.sh text bench
	@$(call build,default,bench_loader)
	@$(PEERS)/python bench/tokenizing.py
	@$(PEERS)/python bench/rows.py $(ROWS)

bench-chats: all peers ## Time the preparation of 100,000 chats beside TRL's
	@scripts/setup.sh text bench
	@$(PEERS)/python bench/chats.py

bench-classifying: all peers ## Train on banking77 beside transformers and sentence-transformers, serve beside ONNX Runtime. Needs BANKING77=
	@scripts/peers.sh onnx
	@$(PEERS)/python bench/classifying.py $(BANKING77)

bench-tuning: all peers ## Run the examples of fine-tuning. SHAKESPEARE= names that text, and MULTI30K= as above
	@$(PEERS)/python bench/tuning.py $(SHAKESPEARE) $(MULTI30K)

bench-frozen: all peers ## Time LoRA and generation on a bf16 model beside its fp32 copy
	@scripts/setup.sh text
	@$(PEERS)/python bench/frozen.py $(BENCH)

bench-fitting: all peers ## Train GPT-2 large and Flan-T5-XXL in 4 GiB. Needs 22 GiB of memory and 25 of disk
	@scripts/setup.sh text
	@$(PEERS)/python bench/fitting.py $(FITTING)

bench-precision: all peers ## Fine-tune in 16, 8 and 4 bits beside fp32. SHAKESPEARE= and MULTI30K= as above
	@$(PEERS)/python bench/precision.py $(SHAKESPEARE) $(MULTI30K)

bench-int8-products: all peers ## Time int8 matrix products beside oneDNN
	@$(call build,default,bench_products)
	@$(PEERS)/python bench/products.py --int8

bench-int8-quality: all peers ## Train in int8 beside fp32, for about an hour and a half. Needs MULTI30K=
	@scripts/setup.sh text bench
	@rm -rf build/int8-quality
	@$(PEERS)/python bench/int8_quality.py $(MULTI30K) $(BENCH)

bench-decoding: all peers ## Generate from 8 and 4 bits beside llama.cpp. BENCH= names the programs of a native build
	@$(PEERS)/python bench/decoding.py $(BENCH)

bench-ranks: all peers ## Time two MPI ranks beside one, also with a slow rank, for snug and for PyTorch's DDP
	@scripts/setup.sh text mpi
	@$(PEERS)/python bench/ranks.py $(BENCH)

bench-prediction: all peers ## Compare predicted and measured speed over families, sizes and budgets
	@$(PEERS)/python bench/prediction.py

clean: ## Remove all that was built or installed under build/
	rm -rf build

help:
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 20
