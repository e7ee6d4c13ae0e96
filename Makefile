# Every target fetches the programs that it needs into .cache/bin. See docs/development.md.

BIN := $(CURDIR)/.cache/bin
# The one package that links KEDA, whose dependencies take 15 CPU-minutes to build. `make e2e-triggers` tests it.
KEDA_PKG := ./cmd/trimtab-triggers
# These would analyse all of those dependencies too. `go vet` still covers that package.
DEEP_LINTERS := bodyclose,exhaustive,govet,modernize,nilerr,nilnesserr,staticcheck,unparam,unused,wastedassign
# Packages for `make test` and `make lint`, and further flags for `go test`.
PKG ?= $(filter-out ./cmd/...,$(patsubst %/,./%/...,$(filter-out bin/ config/ dist/ docs/,$(wildcard */)))) ./cmd/trimtab
TESTFLAGS ?=
# RACE=1 leaves the detector off for these. They are arithmetic, which it slows tenfold.
ARITHMETIC = $(addprefix $(shell go list -m)/,optimizer% internal/simulator% test/bench test/live test/safety)
# `make test-oldest` runs these packages, and these files of the controller's tests. Many others assume in-place resize.
OLDEST_PKG ?= ./actuator/... ./internal/controller/clusterpolicy ./internal/kube/policyfile ./test/install
OLDEST_FILES ?= admission admission_replicas adoption checkpoint confined election live loop ownership targets versions
OLDEST_RUN = $(shell sed -n 's/^func \(Test[[:alnum:]]*\).*/\1/p' $(OLDEST_FILES:%=internal/controller/%_test.go) | paste -s -d '|' -)
OLDEST_BIN := $(CURDIR)/.cache/oldest-kubernetes/bin
# Where the tests look for their servers first.
ASSETS := $(BIN)
# $(call go-test,PACKAGES,FLAGS,VARIABLES) does nothing without packages.
go-test = $(if $(1),KUBEBUILDER_ASSETS="$(ASSETS)" $(3) go test -vet=off -timeout 40m $(2) $(TESTFLAGS) $(1))
TEST_TOOLS := etcd kube-apiserver kube-controller-manager kubectl helm prometheus promtool victoria-metrics

# As in a release. One setting also lets every target share one build cache.
export CGO_ENABLED := 0
# Cached findings name files by their full path, so those of another checkout would match no rule in .golangci.yml.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/golangci-lint

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help build images dist release demo test test-oldest lint vulncheck generate tools e2e e2e-runtimes e2e-hpa e2e-triggers e2e-gitops e2e-exporters lab-up lab-down bench bench-safety bench-live bench-fleet bench-commands fuzz

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/trimtab, also as a kubectl plugin
	go build -o bin/ ./cmd/trimtab
	@ln -sf trimtab bin/kubectl-trimtab && ln -sf trimtab bin/kubectl_complete-trimtab

images: ## Build both images into dist/images/, or push them to REGISTRY. VERSION, PLATFORMS and IMAGES are optional
	@hack/images.sh

dist: ## Build a release's files into dist/. VERSION, PLATFORMS and REGISTRY are optional
	@hack/tools.sh helm kubectl
	hack/dist.sh

release: ## Push the images and the chart to REGISTRY, and add SBOMs and signatures to dist/, as a tag's workflow does
	@hack/tools.sh helm kubectl syft cosign
	hack/release.sh

demo: ## Watch Trimtab meet a surge on a real API server; needs no Docker or root
	@hack/tools.sh etcd kube-apiserver
	@echo "Building the demo; the first build takes a few minutes."
	@go build -o .cache/demo ./test/demo
	@KUBEBUILDER_ASSETS="$(BIN)" exec .cache/demo

test: tools ## Run the tests, on a real API server and Prometheus. RACE=1 adds the race detector
ifdef RACE
	@$(call go-test,$(filter $(ARITHMETIC),$(shell go list $(PKG))))
	@$(call go-test,$(filter-out $(ARITHMETIC),$(shell go list $(PKG))),-race -exec "env CGO_ENABLED=0",CGO_ENABLED=1)
else
	$(call go-test,$(PKG))
endif
ifeq ($(origin PKG),file)
	go -C hack/image test -count=1 $(TESTFLAGS) .
endif

test-oldest: tools ## Run API-server tests on the oldest Kubernetes that the chart accepts
	@hack/tools.sh --oldest-kubernetes kube-apiserver kube-controller-manager
	$(MAKE) test ASSETS="$(OLDEST_BIN)" PKG="$(OLDEST_PKG)"
	$(if $(OLDEST_FILES),$(MAKE) test ASSETS="$(OLDEST_BIN)" PKG=./internal/controller TESTFLAGS="-run '^($(OLDEST_RUN))\b' $(TESTFLAGS)")

fuzz: tools ## Fuzz the parsers and the YAML editor. RUN=regexp picks tests, and FUZZTIME=30s is for each
	hack/fuzz.sh

lint: ## Check style, vet, generated files, go.mod and the workflows
	@hack/tools.sh golangci-lint controller-gen helm actionlint
	"$(BIN)/actionlint" .github/workflows/*.yml
	hack/generate.sh --check
	go mod tidy -diff
	go vet -tags e2e ./...
	"$(BIN)/golangci-lint" run $(PKG)
	"$(BIN)/golangci-lint" run --disable $(DEEP_LINTERS) $(KEDA_PKG)
	cd test/flux && go mod tidy -diff && "$(BIN)/golangci-lint" run --disable $(DEEP_LINTERS) ./...
	cd hack/image && go mod tidy -diff && "$(BIN)/golangci-lint" run ./...

vulncheck: ## Look for known vulnerabilities that the programs can reach; needs Go's online database
	go run golang.org/x/vuln/cmd/govulncheck@v1.11.0 $(VULNFLAGS) ./cmd/...

generate: ## Regenerate deep copies, CRDs, RBAC, the Kustomize base and the policy reference
	@hack/tools.sh controller-gen helm
	hack/generate.sh

tools: ## Fetch what a bare `go test` needs
	@hack/tools.sh $(TEST_TOOLS)

e2e: ## Test on a real kubelet under load; needs Linux and root. RUN=regexp picks tests
	hack/e2e.sh test

e2e-runtimes: ## Scale a JVM, gunicorn and Node beside the real HPA; needs Debian and root
	hack/e2e.sh runtimes

lab-up: ## Start the one-node cluster and keep it, for several runs of `make e2e`
	hack/e2e.sh up

lab-down: ## Stop that cluster
	hack/e2e.sh down

e2e-hpa: tools ## Compare replica counts with Kubernetes' own HPA
	KUBEBUILDER_ASSETS="$(BIN)" go test -tags e2e -count 1 -timeout 20m -v ./test/hpa

e2e-exporters: ## Find the request metrics of a real Traefik, gRPC server and OpenTelemetry SDK
	hack/tools.sh prometheus traefik
	KUBEBUILDER_ASSETS="$(BIN)" go test -tags e2e -count 1 -v -run TestRealExporters ./signals/requests

e2e-triggers: ## Test KEDA's triggers on real brokers
	hack/e2e-triggers.sh

e2e-gitops: ## Test pull requests on a real Gitea, and Flux's apply library as the engine
	hack/e2e-gitops.sh

bench: ## Compare with HPA, VPA and KEDA in simulation: TRACES=folder USAGE=folder
	@test -n "$(TRACES)" -a -n "$(USAGE)" || { echo "make bench needs TRACES=folder USAGE=folder" >&2; exit 1; }
	go run ./test/bench -traces "$(TRACES)" -usage "$(USAGE)" $(BENCHFLAGS)

bench-safety: ## Play 1,000 generated applications beside an HPA, and fail on harm. BENCHFLAGS=-h lists the options
	go run ./test/safety $(BENCHFLAGS)

bench-live: ## Play a trace on a real node, beside the real HPA; needs Linux and root: TRACE=file
	TRACE="$(TRACE)" hack/e2e.sh live $(BENCHFLAGS)

bench-commands: build ## Measure scan, doctor, migrate, explain, report and backtest on varied inputs; needs Linux. BENCHFLAGS="-workloads=4000 -history=2h" is a large cluster
	@hack/tools.sh etcd kube-apiserver prometheus
	KUBEBUILDER_ASSETS="$(BIN)" go test -timeout 1h -bench . -benchtime 1x ./test/scanbench $(BENCHFLAGS)

bench-fleet: build ## Measure 5,000 policies on a real API server, beside the real HPA; needs Linux
	@hack/tools.sh etcd kube-apiserver kube-controller-manager helm
	@go build -o .cache/fleet ./test/fleet
	KUBEBUILDER_ASSETS="$(BIN)" exec .cache/fleet $(BENCHFLAGS)
