# What `make install` calls its build. Terraform passes over a pre-release unless it is asked for by name.
VERSION = 0.3.0
MIRROR = $(if $(APPDATA),$(APPDATA)/terraform.d,$(HOME)/.terraform.d)/plugins
# Tests at once in a package. They mostly wait, so two cores carry four.
PARALLEL = 4
PACKAGES = ./...
TESTFLAGS =
BENCHFLAGS =

export CHECKPOINT_DISABLE := 1

tool := go tool -modfile=tools/go.mod
# Installs a program unless it is there, and prints its path.
find := go run ./internal/testenv/install

.PHONY: help programs demo install test test-all test-matrix lint docs docs-check bench
# Targets share the cache of programs, and tests need the cores.
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' GNUmakefile

demo: ## Start a cluster, apply examples/demo, and reach two HTTPS apps and a TCP service through a direct pool
	@echo "Building the provider. With an empty Go cache this takes about three minutes on two cores."
	@$(MAKE) --silent install MIRROR=.cache/mirror GOBIN=$(CURDIR)/.cache/bin
	@go build -o .cache/demo ./internal/testenv/demo
	@exec .cache/demo

install: platform = $(shell go env GOOS)_$(shell go env GOARCH)
install: ## Build the provider into the local mirror, where terraform init and tofu init find it, and ingressctl into GOBIN
	for registry in registry.terraform.io registry.opentofu.org; do \
		go build -ldflags '-s -w -X main.version=$(VERSION)' \
			-o "$(MIRROR)/$$registry/terraformprovideringress/ingress/$(VERSION)/$(platform)/" . || exit; \
	done
	go install -ldflags '-s -w -X main.version=$(VERSION)' ./cmd/ingressctl

programs: ## Install Terraform, OpenTofu, Nomad, Consul and Traefik into .cache
	@$(find)

test: timeout = 25m
test: programs ## Run the tests that this machine can, and say what was left out
	@mkdir -p .cache
	@$(tool) gotestsum --format-hide-empty-pkg --hide-summary=skipped --jsonfile=.cache/tests.json -- \
		-count=1 -vet=off -parallel=$(PARALLEL) -timeout=$(timeout) $(TESTFLAGS) $(PACKAGES); \
	status=$$?; go run ./internal/testenv/skipreport <.cache/tests.json; exit $$status

# One package at a time: the model of many writers gives each change a second, which a busy machine would waste.
test-all: ## Run the slow tests too
	@$(find) goreleaser >/dev/null
	@LAB_SLOW=1 $(MAKE) --no-print-directory test timeout=2h TESTFLAGS='-p 1 $(TESTFLAGS)'

# A program that a row does not name has its pinned version, which is the newest.
main-path = CI=true LAB_CLI=$(1) LAB_VERSIONS='$(2)' \
	$(MAKE) --no-print-directory test PACKAGES=./internal/acceptance TESTFLAGS='-run TestAccMainPath'

test-matrix: ## Run the main path on the oldest and newest Terraform, OpenTofu, Nomad and Traefik
	$(call main-path,terraform,)
	$(call main-path,terraform,terraform=1.5.7 nomad=1.7.7 traefik=2.11.2)
	$(call main-path,tofu,nomad=1.7.7)
	$(call main-path,tofu,tofu=1.9.1 traefik=2.11.2)

# A cache that checkouts share reports issues under another checkout's paths, which the exclusions do not match.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/.cache/lint
lint: ## Run go vet, golangci-lint and actionlint
	go vet ./...
	linter=$$($(find) golangci-lint) && "$$linter" run
	linter=$$($(find) actionlint) && "$$linter"

# tfplugindocs downloads a Terraform unless it finds one on PATH.
render = terraform=$$($(find) terraform) && PATH="$$(dirname "$$terraform"):$$PATH" $(tool) tfplugindocs generate \
	--provider-name ingress --website-source-dir templates --rendered-website-dir $(1)

docs: ## Generate docs/ from the schemas, examples/ and templates
	$(call render,docs)

docs-check: ## Fail if docs/ is stale
	@rm -rf .cache/docs && mkdir -p .cache && cp -R docs .cache/docs
	@$(call render,.cache/docs) >/dev/null
	@diff -ru docs .cache/docs || { echo 'docs/ is stale: run `make docs`.'; exit 1; }

bench: programs ## Measure the provider on real clusters, as root, in about an hour
	@go run ./internal/testenv/bench $(BENCHFLAGS)
