GO      ?= go
PREFIX  ?= /usr/local
DESTDIR ?=
COMMIT  ?= $(shell git rev-parse --short=12 HEAD 2>/dev/null || echo unknown)
LDFLAGS := -s -w -X example.org/muster/internal/base/version.commit=$(COMMIT)

# Static binaries, and one build cache for building and testing.
export CGO_ENABLED := 0

TAGS     := integration,legacy,dist,chaos
TESTFLAGS ?=
GOTEST    = MUSTER_BIN=$(CURDIR)/bin $(GO) test -timeout 30m $(TESTFLAGS)
FUZZTIME ?= 1m
BENCH    ?= .

.PHONY: build demo test test-integration test-legacy test-dist lint vet fuzz bench chaos clean

build:
	$(GO) build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/mco ./cmd/mcod

demo: build
	@bin/mcod lab -- sh examples/demo.sh

test: build
	$(GOTEST) ./...

# The packages that have tests behind a build tag.
tagged = $(sort $(dir $(shell grep -rlE '^//go:build .*\b$(1)\b' --include='*_test.go' .)))

# These need root and other programs; .ci/install says which.
test-integration: build
	$(GOTEST) -tags integration $(call tagged,integration)

test-legacy: build
	$(GOTEST) -tags legacy $(call tagged,legacy)

test-dist: build dist
	$(GOTEST) -tags dist $(call tagged,dist)

bin/golangci-lint: tools/go.mod
	cd tools && $(GO) build -o ../$@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint

lint: bin/golangci-lint
	bin/golangci-lint run --build-tags $(TAGS) ./...

vet:
	$(GO) vet -tags $(TAGS) ./...
	GOOS=windows $(GO) vet $$(GOOS=windows $(GO) list -deps ./cmd/... | grep ^example.org/muster/)
	GOOS=darwin GOARCH=arm64 $(GO) vet $$(GOOS=darwin $(GO) list -deps ./cmd/... | grep ^example.org/muster/)

fuzz:
	@grep -rE '^func Fuzz' --include='*_test.go' . | sed -E 's,/[^/]*:func (Fuzz[A-Za-z0-9_]*).*, \1,' | { \
	failed=; while read -r package target; do \
		echo "$$package $$target"; $(GO) test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x $$package || failed="$$failed $$package:$$target"; \
	done; [ -z "$$failed" ] || { echo "failed:$$failed"; exit 1; }; }

bench: SHELL := bash
bench: .SHELLFLAGS := -o pipefail -c
bench: build
	@MUSTER_BIN=$(CURDIR)/bin $(GO) test -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 1h -v ./test/bench | sed -u -E '/^(Benchmark|goos|goarch|pkg)/d'

# In a mount namespace of its own, where it makes a small disk to fill.
chaos: build
	$(GOTEST) -exec 'unshare --map-root-user --mount' -tags chaos -count 1 -timeout 3h -v ./test/chaos $(CHAOSFLAGS)

clean:
	rm -rf bin dist

-include packaging/packaging.mk
