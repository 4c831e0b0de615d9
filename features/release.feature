@release
Feature: What Revisor is shipped as

  # Only this machine's platform is built, and without -trimpath, for either would compile every dependency again.

  @exhaustive
  Scenario: The binaries of make dist and of the image each install a real bundle
    Given the real bundles "limitador-operator:0.17.1" and "dns-operator:0.16.0"
    When I run `make -C ${CHECKOUT} dist image DIST=${DIR}/dist VERSION=9.9.9 PLATFORMS=linux/$(go env GOARCH) BUILD_FLAGS= IMAGE=`
    And I run `cd dist && sha256sum --check SHA256SUMS && cp revisor-linux-* ../from-dist`
    And I copy the entry point of the image "localhost/revisor:9.9.9" in "dist/image.tar" to "from-image"
    Then `./from-dist version` shows "revisor 9.9.9"
    And `./from-image version` shows "revisor 9.9.9"
    And I run `./from-image manifests --image localhost/revisor:9.9.9 | diff - dist/revisor.yaml`

    Given the binary "from-dist" runs the controller
    Then "limitador-operator:0.17.1" is installed
    Given the controller stops
    And the binary "from-image" runs the controller
    Then "dns-operator:0.16.0" is installed

    When I run `make -C ${CHECKOUT} deploy DIST=${DIR}/dist VERSION=9.9.9 PLATFORMS=linux/$(go env GOARCH) BUILD_FLAGS= IMAGE=${REGISTRY}/revisor:9.9.9`
    Then the output contains "Pushed ${REGISTRY}/revisor:9.9.9@sha256:"
    And the Deployment "revisor-system/revisor" has {..image} = "${REGISTRY}/revisor:9.9.9"

  @exhaustive
  Scenario: go install in a fresh clone gives a binary that needs no checkout
    Given the real bundle "limitador-operator:0.17.1"
    When I run `git clone --quiet ${CHECKOUT} clone && (cd clone && CGO_ENABLED=0 GOBIN=${DIR}/installed go install ./cmd/revisor) && rm -rf clone`
    And I run `installed/revisor manifests --image example.com/revisor:1 | kubectl apply --server-side --dry-run=server -f -`
    And the binary "installed/revisor" runs the controller
    Then "limitador-operator:0.17.1" is installed

  @slow
  Scenario: make dist and make deploy give a binary with its version, and deploy its image
    When I run `make -C ${CHECKOUT} dist deploy DIST=${DIR}/dist VERSION=9.9.9 PLATFORMS=linux/$(go env GOARCH) BUILD_FLAGS= IMAGE=${REGISTRY}/revisor:9.9.9`
    Then the output contains "Pushed ${REGISTRY}/revisor:9.9.9@sha256:"
    And the Deployment "revisor-system/revisor" has {..image} = "${REGISTRY}/revisor:9.9.9"
    And `cd dist && sha256sum --check SHA256SUMS && ./revisor-linux-* version` shows "revisor 9.9.9"
