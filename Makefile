GO ?= go

# Every folder with a go.mod. Narrow a run with, say, `make test MODULES=examples`.
ALL_MODULES := $(sort $(patsubst %/go.mod,%,$(shell find . -name go.mod -not -path '*/testdata/*' -not -path '*/.*')))
MODULES := $(ALL_MODULES)

# The modules that programs import. Each but the root requires the root at a real commit.
IMPORTABLE := $(filter-out ./bench ./examples,$(MODULES))

# The race detector needs cgo, which Go turns off when it finds no C compiler.
RACE ?= $(if $(filter 1,$(shell $(GO) env CGO_ENABLED)),-race)

BENCH ?= .
BENCHTIME ?= 300ms
ROUNDS ?= 10

# The latest release is the heading after Unreleased. A later commit may break its API only where CHANGELOG.md says so.
HEADING := \#\#
RELEASE := $(shell awk '$$1 == "$(HEADING)" && $$2 != "Unreleased" { print $$2; exit }' CHANGELOG.md)
BASE ?= $(RELEASE)
# $(call have,REVISION) fails in a clone that lacks it, such as one without tags.
have = git rev-parse -q --verify '$(1)^{commit}' >/dev/null || { echo "This clone lacks $(1): try git fetch --tags" >&2; exit 1; }

# What install-check asks for, and the version of the root that pin requires. Both name HEAD.
AT = $(shell git rev-parse HEAD)
PIN = $(shell .ci/version)

EXECUTIONS ?= 1000000
WORLDS ?= 1000
GENERATORS ?= clients,servers,pools,mixed
SEED ?= $(shell date +%s)000000

LINT_VERSION := 2.15.0
BENCHSTAT := golang.org/x/perf/cmd/benchstat@v0.0.0-20260908200009-22c9c6c9d4da
APIDIFF := golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5
BIN := $(CURDIR)/bin

# $(call each,COMMAND) runs COMMAND in every module and fails if it failed in any.
each = failed=; for m in $(MODULES); do echo "== $@ $$m"; (cd "$$m" && $(1)) || failed="$$failed $$m"; done; \
	[ -z "$$failed" ] || { echo "$@ failed in:$$failed" >&2; exit 1; }

.PHONY: help test test-full soak stress waiters traces demo service bench scenarios scoreboard realtime overload vet lint tidy tidy-check install-check pin release release-check apidiff

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

# This package simulates millions of calls in virtual time, which the race detector
# makes ten times slower. `make soak` runs it under the detector.
SIMULATIONS := /bench/scenarios
# $(call packages,PATTERN,FLAG) lists the module's packages that end so, or with -v the others.
packages = $$($(GO) list ./... | grep $(2) -E '($(1))$$')
# The race detector changes allocation counts, so Test*Alloc* also run without it.
allocating = $$(grep -rlE --include='*_test.go' '^func Test.*Alloc' $$($(GO) list -f '{{.Dir}}/*_test.go' ./...) 2>/dev/null | xargs -rn1 dirname | sort -u)
# `make vet` has the checks that go test would make first, and more.
TEST := $(GO) test -vet=off
# $(call some,FLAGS,PACKAGES) tests the packages, if there are any.
some = { list="$(2)"; [ -z "$$list" ] || $(TEST) $(1) $$list; }
allocations = $(if $(RACE),$(call some,-run '^Test.*Alloc',$(allocating)),true)

# Tests make much garbage and keep little, so the collector is told to run seldom.
SELDOM := GOGC=400 GOMEMLIMIT=4GiB
# A program under the race detector otherwise sleeps for a second before it exits.
test: export GORACE ?= atexit_sleep_ms=0

# Three modules run at once, since some mostly wait for their servers.
test: ## Test every module at the sizes of -short, with the race detector if there is a C compiler
	@$(if $(RACE),,echo "Testing without the race detector, which needs cgo and a C compiler.")
	@$(SELDOM) $(MAKE) --no-print-directory --keep-going --jobs=3 $(addprefix test-in-,$(MODULES))

.PHONY: $(addprefix test-in-,$(MODULES))
$(addprefix test-in-,$(MODULES)):
	@cd $(@:test-in-%=%) && $(TEST) -short $(RACE) $(call packages,$(SIMULATIONS),-v) \
		&& $(call some,-short,$(call packages,$(SIMULATIONS))) && $(allocations)

test-full: ## Test every module at full size, but for the two packages that soak runs
	@$(call each,$(TEST) $(RACE) $(call packages,$(SIMULATIONS)|/bench/soak,-v) && $(allocations))

# These repeat, at other sizes and seeds, what the other tests of servers and pools do under the race detector.
REPEATS := TestServersMeetTheirTargets|TestASampleOfWorlds|TestMixedTraffic|TestEndpoints

soak: ## Run the longest checks: the HTTP soak, and the simulations at full size and under the race detector
	@cd bench && $(TEST) $(RACE) ./soak
	@cd bench && $(SELDOM) $(TEST) -timeout 30m ./scenarios
	@$(if $(RACE),cd bench && $(TEST) -timeout 30m $(RACE) -skip '$(REPEATS)' ./scenarios -large=false)

stress: ## Run a million executions of random stacks under the race detector, from SEED
	$(GO) test -race -count=1 -v -timeout 0 ./internal/stress -executions $(EXECUTIONS) -seed $(SEED)

waiters: ## Check the Smithy waiters and cases in the folder WAITERS
	@[ -d "$(WAITERS)" ] || { echo "Name a folder: make waiters WAITERS=folder" >&2; exit 1; }
	@HOLDFAST_WAITERS="$$(CDPATH= cd -- "$(WAITERS)" && pwd)" $(GO) test -count=1 -v -run '^TestCorpus$$' ./strategy/waiter/waitable

traces: ## Replay azure-llm-code.csv from the folder TRACES through the default transport and middleware
	@[ -d "$(TRACES)" ] || { echo "Name a folder: make traces TRACES=folder" >&2; exit 1; }
	@export HOLDFAST_TRACES="$$(CDPATH= cd -- "$(TRACES)" && pwd)"; cd bench && $(GO) test -count=1 -v -run '^TestMixedTraffic$$/^real-trace$$' ./scenarios

demo: ## Submit a job to a flaky service, wait for it, and print events and metrics
	@cd examples && $(GO) run ./demo

service: ## Run examples/monitoring under live traffic, with its status page and /metrics on 127.0.0.1:9464
	@cd examples && $(GO) run ./monitoring -traffic

# Each round runs every library once, so that a machine that drifts favours none.
bench: ## Run the benchmarks beside other libraries, and summarise them with benchstat
	@GOBIN="$(BIN)" $(GO) install $(BENCHSTAT)
	@cd bench && $(GO) test -c -o "$(BIN)/speed.test" ./speed
	@for round in $$(seq $(ROUNDS)); do echo "round $$round of $(ROUNDS)" >&2; \
		"$(BIN)/speed.test" -test.run '^$$' -test.bench '$(BENCH)' -test.benchtime $(BENCHTIME) || exit 1; \
	done >"$(BIN)/speed.out"
	@"$(BIN)/benchstat" -filter '-.name:/^Scale/' -table .name -row /mode -col /lib "$(BIN)/speed.out"
	@"$(BIN)/benchstat" -filter '.name:/^Scale/ .unit:ns/op' -row .name -col /size "$(BIN)/speed.out"

scenarios: ## Print the failure scenarios beside other libraries, and redraw the main ones in docs/scenarios.md
	@cd bench && $(SELDOM) $(GO) test -count=1 -v -timeout 30m -run '^TestReport$$' ./scenarios -docs "$(CURDIR)/docs"

# Simulations make much garbage and keep little, so the collector is told to run seldom.
scoreboard: ## Score the defaults on WORLDS worlds of each of GENERATORS, from SEED; WORLDS=1 shows one in full
	@cd bench/scenarios && GOGC=1000 GOMEMLIMIT=1GiB $(GO) test -count=1 -timeout 0 -run '^TestScoreboard$$' \
		-generators '$(GENERATORS)' -worlds $(WORLDS) -seed $(SEED) $(if $(SCORES),-scores '$(abspath $(SCORES))') $(if $(REDRAW),-docs "$(CURDIR)/docs")

overload: ## Overload a real CPU-bound HTTP server from a second process, with and without limiters
	@cd bench && $(GO) run ./overload

realtime: ## Confirm six scenarios in real time, over loopback HTTP
	@cd bench && $(GO) test -count=1 -v ./realtime -realtime

vet: ## Run go vet in every module
	@$(call each,$(GO) vet ./...)

lint: ## Run golangci-lint in every module, installing it in bin/ if need be
	@pinned() { [ "$$("$$1" version --short 2>/dev/null)" = $(LINT_VERSION) ]; }; \
	for linter in golangci-lint "$$($(GO) env GOPATH)/bin/golangci-lint" "$(BIN)/golangci-lint"; do \
		pinned "$$linter" && break; \
	done; \
	pinned "$$linter" || GOBIN="$(BIN)" $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION) || exit 1; \
	$(call each,"$$linter" run --allow-parallel-runners --config "$(CURDIR)/.golangci.yml" ./...)

tidy: ## Run go mod tidy in every module
	@$(call each,$(GO) mod tidy)

tidy-check: ## Fail if go mod tidy would change any module
	@$(call each,$(GO) mod tidy -diff)

install-check: ## Install each importable module from a git URL of HEAD, and build a program on it
	@.ci/install $(AT) $(IMPORTABLE)

pin: ## Make the importable sub-modules require the root module at HEAD
	@$(call have,$(RELEASE))
	@for m in $(filter-out .,$(IMPORTABLE)); do $(GO) mod edit -require "$$($(GO) list -m)@$(PIN)" "$$m/go.mod" || exit 1; done
	@$(MAKE) --no-print-directory tidy

release: ## Pin, commit and tag every importable module as VERSION, and print the command that pushes it
	@[ "$(MODULES)" = "$(ALL_MODULES)" ] || { echo "No release: a release has every module, so leave out MODULES" >&2; exit 1; }
	@$(call have,$(RELEASE))
	@.ci/release "$$VERSION" $(IMPORTABLE)

release-check: ## Release HEAD in a scratch clone, and install that version from a git URL
	@.ci/release-check

apidiff: ## Compare the exported API with the release, or the commit BASE, and fail on a break that CHANGELOG.md does not name
	@$(call have,$(BASE))
	@GOBIN="$(BIN)" $(GO) install $(APIDIFF)
	@.ci/apidiff "$(BIN)/apidiff" "$(BASE)" $(IMPORTABLE)
