# CONTRIBUTING.md describes the targets and their variables.

PKGS ?= ./...
CLUSTERS ?= $(if $(GODOG_TAGS)$(SCENARIO),1,4)

ifeq ($(RACE),1)
export CGO_ENABLED := 1
race := -race
else
export CGO_ENABLED := 0
endif
# Each package is tested in its own folder.
override CORPUS := $(abspath $(CORPUS))
export CLUSTERS CORPUS EXHAUSTIVE GODOG_TAGS PATIENCE TEST_KUBECONFIG

# .ci/run has a step for go vet.
go_test := go test $(race) -vet=off -timeout=80m
# Debug information doubles the time of a link. test/steps builds bin/revisor with the same flags.
go_build := go build $(race) -ldflags=-w
space := $() $()
comma := ,

.PHONY: build generate lint test unit features node soak hub bench demo dist image deploy FORCE

build:
	$(go_build) -o bin/revisor ./cmd/revisor

generate:
	go tool controller-gen object crd paths=./api/... output:crd:dir=config/crd
	go run ./hack/apidoc config/crd/*.yaml > docs/api.md

# With an empty cache, the linter analyzes every dependency, which takes minutes. Its cache holds absolute paths, so
# checkouts can share it only by having their files copied to one place, in turn.
lint_home = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/revisor-dev/lint
lint:
	@mkdir -p "$(lint_home)"
	@set -e; linter=$$(go run ./test/tools/which golangci-lint); \
	exec 9> "$(lint_home)/lock"; flock 9; \
	rm -rf "$(lint_home)/checkout"; mkdir "$(lint_home)/checkout"; \
	cp -R .golangci.yml $(filter-out bin dist,$(wildcard *)) "$(lint_home)/checkout"; \
	cd "$(lint_home)/checkout"; \
	GOLANGCI_LINT_CACHE="$(lint_home)/cache" "$$linter" run $(PKGS)

# The features often wait, and the unit tests use that time. Compiling first keeps the two from each doing it.
# The unit tests print last, so that a failure is not lost among the scenarios.
test: export GOGC ?= 400
test:
	@go list $(race) -export ./... > /dev/null
	@log=$$(mktemp); trap 'rm -f "$$log"' EXIT; \
	$(MAKE) --no-print-directory unit > "$$log" 2>&1 & \
	$(MAKE) --no-print-directory features GODOG_TAGS='$(or $(GODOG_TAGS),~@slow)' CLUSTERS=$(CLUSTERS); features=$$?; \
	wait $$!; unit=$$?; cat "$$log"; \
	test $$features$$unit = 00

unit:
	$(go_test) -short $(PKGS)

# The go command cannot see what the binary under test is built from, so it must not reuse a result.
features:
	$(go_test) -count=1 -v -run='^TestFeatures$$//($(subst $(space),_,$(SCENARIO)))' ./features

# The tests and the guest share a network namespace with no way out, so all that they need is fetched first.
node: build
	go run ./test/node/prepare
	REAL_NODE=1 CLUSTERS=1 PATIENCE=$(or $(PATIENCE),5m) $(go_test) -exec='unshare --map-root-user --net' \
		-count=1 -v -run='^TestNode$$//($(subst $(space),_,$(SCENARIO)))' ./features

# The seed is new each time unless it is given. A failure prints it.
soak:
	GODOG_TAGS='$(or $(GODOG_TAGS),@soak$(comma)@exhaustive)' EXHAUSTIVE=1 KILL_STRIDE=$(or $(KILL_STRIDE),1) CLUSTERS=1 \
		SOAK_SEED=$(or $(SEED),$$(date +%s)) SOAK_ROUNDS=$(or $(ROUNDS),200) \
		SOAK_ACTIONS=$(or $(ACTIONS),2000) SOAK_EXTENSION=$(EXTENSION) \
		$(go_test) -count=1 -v -run='^TestFeatures$$' ./features

hub: build
	@$(go_build) -o bin/hub ./test/hub
	@bin/hub -hub='$(HUB)' -packages='$(value PACKAGES)' $(if $(SAMPLE),-sample=$(SAMPLE)) $(if $(SEED),-seed=$(SEED)) \
		$(if $(RISKS),-risks) $(if $(HEALTH),-health) $(if $(MIGRATE),-migrate) $(if $(ACCOUNT),-account) \
		$(if $(TOGETHER),-together=$(TOGETHER)) $(if $(WORKERS),-workers=$(WORKERS)) $(if $(PATIENCE),-patience=$(PATIENCE))

bench: build
	@$(go_build) -o bin/bench ./test/bench
	@bin/bench $(if $(ROWS),-rows=$(ROWS)) $(BENCH_FLAGS)

demo:
	@$(go_build) -o bin/revisor ./cmd/revisor
	@$(go_build) -o bin/demo ./test/demo
	@bin/demo -bundle='$(BUNDLE)' $(if $(filter 1,$(KEEP)),-keep) $(if $(filter 1,$(EMPTY)),-empty=bin/demo.env)

# Releases. docs/install.md describes these.

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
BUILD_FLAGS ?= -trimpath
DIST ?= dist

release_go := CGO_ENABLED=0 go
image_name = $(or $(IMAGE),localhost/revisor:$(VERSION))
image_platforms := $(filter linux/%,$(PLATFORMS))
binary_names = $(addprefix revisor-,$(subst /,-,$(1)))
binaries = $(addprefix $(DIST)/,$(call binary_names,$(1)))
manifests = $(release_go) run $(BUILD_FLAGS) ./cmd/revisor manifests --image $(image_name) $(MANIFESTS_FLAGS)

$(DIST)/revisor-%: FORCE
	GOOS=$(word 1,$(subst -, ,$*)) GOARCH=$(word 2,$(subst -, ,$*)) $(release_go) build $(BUILD_FLAGS) \
		-ldflags='-s -w -X github.com/revisor-k8s/revisor/internal/cli.releaseVersion=$(VERSION)' -o $@ ./cmd/revisor

dist: $(call binaries,$(PLATFORMS))
	$(manifests) > $(DIST)/revisor.yaml
	cp LICENSE $(DIST)/
	cd $(DIST) && $$(command -v sha256sum || echo shasum -a 256) $(call binary_names,$(PLATFORMS)) revisor.yaml > SHA256SUMS

image: $(call binaries,$(image_platforms))
	$(release_go) run $(BUILD_FLAGS) ./hack/image -name=$(image_name) -version=$(VERSION) $(if $(IMAGE),,-tar=$(DIST)/image.tar) \
		$(foreach platform,$(image_platforms),$(platform)=$(call binaries,$(platform)))

ifneq ($(filter deploy,$(MAKECMDGOALS)),)
ifeq ($(IMAGE),)
$(error name an image that you can push and the nodes can pull: make deploy IMAGE=registry/repository:tag)
endif
endif

deploy: image
	$(manifests) | kubectl apply --server-side -f -
