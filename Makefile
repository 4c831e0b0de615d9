# CONTRIBUTING.md describes the targets and their variables.

PKGS ?= ./...
CLUSTERS ?= $(if $(GODOG_TAGS)$(SCENARIO),1,3)

ifeq ($(RACE),1)
export CGO_ENABLED := 1
race := -race
else
export CGO_ENABLED := 0
endif
export CLUSTERS CORPUS GODOG_TAGS PATIENCE TEST_KUBECONFIG

go_test := go test $(race) -timeout=80m
space := $() $()

.PHONY: build generate lint test unit features

build:
	go build $(race) -o bin/revisor ./cmd/revisor

generate:
	go tool controller-gen object crd paths=./api/... output:crd:dir=config/crd

lint:
	"$$(go run ./test/tools/which golangci-lint)" run $(PKGS)

test: unit features

unit:
	$(go_test) -short $(PKGS)

# The go command cannot see what the binary under test is built from, so it must not reuse a result.
features:
	$(go_test) -count=1 -v -run='^TestFeatures$$//$(subst $(space),_,$(SCENARIO))' ./features
