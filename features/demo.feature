@demo
Feature: The demo

  @slow
  Scenario: make demo tells its story and ends by itself
    When I run `mkdir tmp && TMPDIR=${DIR}/tmp make -s -C ${CHECKOUT} demo KEEP= BUNDLE=`
    Then the output has these lines:
      """
      $ kubectl get revisions
      widgets-1  widgets  1  1.0.0  Active    True     install 1.0.0 ...
      $ kubectl get revisions
      widgets-1  widgets  1  1.0.0  Archived  False    install 1.0.0 ...
      widgets-2  widgets  2  1.1.0  Active    True     upgrade 1.0.0 → 1.1.0 ...
      $ kubectl get revisions
      widgets-3  widgets  3  1.1.0  Active    True     proxy changed: HTTPS_PROXY...
      HTTPS_PROXY=http://proxy.example.com:3128
      ... ✗ Deployment operators/widgets-operator: ...ImagePullBackOff...
      widgets runs revision 5 (1.1.0).
      widgets-5  widgets  5  1.1.0  Active    True     rollback ...
      """
    And `ls -A tmp` prints ""

  @exhaustive
  Scenario: With KEEP=1 and a bundle of the user's, the cluster stays until it is stopped
    Given the bundle "gadgets:3.0.0" with the install mode SingleNamespace
    And the file "session.sh":
      """
      set -e
      mkdir tmp
      TMPDIR=${DIR}/tmp make -s -C ${CHECKOUT} demo KEEP=1 BUNDLE=${REGISTRY}/gadgets:3.0.0 | tee demo.log
      trap "$(sed -n 's/^To stop it all: //p' demo.log)" EXIT
      eval "$(grep ' export ' demo.log)"
      kubectl get clusterextensions
      """
    When I run `bash session.sh`
    Then the output has these lines:
      """
      ... its config is {"watchNamespace": "default"}
      gadgets-2  gadgets  2  3.0.0  Active  True  proxy changed: ...
      To stop it all: kill ...
      gadgets  gadgets.v3.0.0  3.0.0  True  True ...
      """
    And `ls -A tmp` prints ""
