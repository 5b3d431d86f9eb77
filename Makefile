GO      ?= go
PREFIX  ?= /usr/local
DESTDIR ?=
COMMIT  ?= $(shell git rev-parse --short=12 HEAD 2>/dev/null || echo unknown)
LDFLAGS := -s -w -X example.org/muster/internal/base/version.commit=$(COMMIT)

# The binaries are static, and the tests share their build cache.
export CGO_ENABLED := 0

TAGS     := integration,legacy,dist,chaos,upgrade,guest,browser,puppet
TESTFLAGS ?=
GOTEST    = MUSTER_BIN=$(CURDIR)/bin $(GO) test -timeout 30m $(TESTFLAGS)
FUZZTIME ?= 1m
FUZZ_MEMORY_MB ?= 2048
BENCH    ?= .
RACE_PACKAGES ?= ./...
RACE_TAGS ?=

.PHONY: build demo test test-race test-integration test-legacy test-upgrade test-dist test-guest test-puppet test-browser lint vet fuzz bench chaos clean

build:
	$(GO) build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/mco ./cmd/mcod

demo: build
	@bin/mcod lab -- sh examples/demo.sh

test: build
	$(GOTEST) ./...

# The race detector needs cgo and a C compiler. mco and mcod are built with it too,
# and fleettest fails a test if one of its processes reports a race.
test-race: export CGO_ENABLED := 1
test-race:
	$(GO) build -race -ldflags '$(LDFLAGS)' -o bin/race/ ./cmd/mco ./cmd/mcod
	GORACE=atexit_sleep_ms=0 MUSTER_BIN=$(CURDIR)/bin/race $(GO) test -race -tags '$(RACE_TAGS)' -timeout 30m $(TESTFLAGS) $(RACE_PACKAGES)

# tagged lists the packages that have tests behind a build tag.
tagged = $(sort $(dir $(shell grep -rlE '^//go:build .*\b$(1)\b' --include='*_test.go' .)))

# These need root and other programs; .ci/install says which.
test-integration: build
	$(GOTEST) -tags integration $(call tagged,integration)

test-legacy: build
	$(GOTEST) -tags legacy $(call tagged,legacy)

test-upgrade: build
	$(GOTEST) -tags upgrade ./test/upgrade

test-dist: build dist
	$(GOTEST) -tags dist $(call tagged,dist)

test-browser: build
	$(GOTEST) -tags browser -parallel 2 ./test/console

test-guest: build guest-debs
	$(GOTEST) -tags guest -count 1 ./test/guest

test-puppet: build guest-debs
	$(GOTEST) -tags puppet $(call tagged,puppet)

bin/golangci-lint: tools/go.mod
	cd tools && $(GO) build -o ../$@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint

lint: bin/golangci-lint
	bin/golangci-lint run --build-tags $(TAGS) ./...

vet:
	$(GO) vet -tags $(TAGS) ./...
	GOOS=windows $(GO) vet $$(GOOS=windows $(GO) list -deps ./cmd/... | grep ^example.org/muster/)
	GOOS=darwin GOARCH=arm64 $(GO) vet $$(GOOS=darwin $(GO) list -deps ./cmd/... | grep ^example.org/muster/)

# Each target runs in turn with one worker. The kernel refuses a process more than
# FUZZ_MEMORY_MB of data, and Go's collector aims to stay under half of that.
fuzz:
	@ulimit -d $$(($(FUZZ_MEMORY_MB) * 1024)) && export GOMEMLIMIT=$$(($(FUZZ_MEMORY_MB) / 2))MiB && \
	grep -rE '^func Fuzz' --include='*_test.go' . | sed -E 's,/[^/]*:func (Fuzz[A-Za-z0-9_]*).*, \1,' | { \
	failed=; while read -r package target; do \
		echo "$$package $$target"; \
		$(GO) test -run '^$$' -fuzz "^$$target$$" -parallel 1 -fuzztime $(FUZZTIME) -fuzzminimizetime 10x $$package \
			|| failed="$$failed $$package:$$target"; \
	done; [ -z "$$failed" ] || { echo "failed:$$failed"; exit 1; }; }

# The rows of BENCH=Console need Chromium.
bench: SHELL := bash
bench: .SHELLFLAGS := -o pipefail -c
bench: build
	@MUSTER_BIN=$(CURDIR)/bin $(GO) test -tags browser -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 4h -v ./test/bench | sed -u -E '/^(Benchmark|goos|goarch|pkg)/d'

# The test runs in a mount namespace of its own, where it mounts a small disk to fill.
chaos: build
	$(GOTEST) -exec 'unshare --map-root-user --mount' -tags chaos -count 1 -timeout 3h -v ./test/chaos $(CHAOSFLAGS)

clean:
	rm -rf bin dist

-include packaging/packaging.mk
