@pace @waves
Feature: A proxy change goes wave by wave

  Background:
    Given the cluster is the local one
    And the forward proxy CORP

  Scenario: A wave starts when the lower ones are ready, and no more change at once than the policy allows
    Given the controller is running
    And 9 extensions in three waves
    And the rollout policy is `{maxConcurrent: 2, windows: [{schedule: "0 0 29 2 *", duration: 1s}]}`
    And I watch the rollouts
    When the ClusterProxy is:
      """
      httpProxy: ${CORP}
      """
    Then 9 rollouts went wave by wave, at most 2 at a time
    And the ClusterProxy "cluster" has {.status.extensions} = "9 of 9 extensions have it"
    And the rollout policy reports Ready True with "nothing waits"

  @exhaustive
  Scenario: An extension that is paused, or was broken already, halts nothing
    Given the controller is running
    And 4 extensions in three waves, of which "app0s" crashes behind "${CORP}"
    And the rollout policy is `{maxConcurrent: 1}`
    And the pods of "app0s" crash
    And "app0s" reports Stalled True
    And I pause "app3s"
    When the ClusterProxy is:
      """
      httpProxy: ${CORP}
      """
    Then every extension from wave 1 on is ready at revision 2
    And the ClusterProxy "cluster" has {.status.extensions} = "2 of 4 extensions have it; app3s is paused; app0s is stuck on something else"
    And the rollout policy reports Ready True

  Scenario: While a change is halted, a repair goes on, and a pause of what failed lets the rest go
    Given the controller is running
    And 2 extensions in three waves, of which "app0s" crashes behind "${CORP}"
    And the rollout policy is `{}`
    When the ClusterProxy is:
      """
      httpProxy: ${CORP}
      """
    And the rollout policy reports Stalled True/Halted
    And "app1s" reports Progressing False/AwaitingTurn with "the proxy change is halted"
    And I try `kubectl get clusterextension app1s -o json | sed 's/"namespace": "operators"/&, "install": {"userRoles": true}/' | revisor plan -f -`
    Then the output contains "env[HTTP_PROXY]"
    When I delete the Deployment "app1s-operator"
    Then every container of "app1s" has:
      | HTTP_PROXY | <unset> |
    When I pause "app0s"
    Then every container of "app1s" has:
      | HTTP_PROXY | ${CORP} |

  Scenario Outline: Among <count> extensions, a proxy that breaks one in the first wave reaches no later wave, and its revert heals the first
    Given the controller is running with "--leader-elect"
    And <count> extensions in three waves, of which "<last>" crashes behind "${CORP}"
    And the rollout policy is `{}`
    When the ClusterProxy is:
      """
      httpProxy: ${CORP}
      """
    Then `kubectl get clusterproxy cluster -o jsonpath='{.status.extensions}'` shows " of <count> extensions have it; <last> is failing with it"
    When the controller starts with "--leader-elect"
    And the leader is killed
    Then every extension from wave 1 on is ready at revision 1
    When the controller restarts
    Then every extension from wave 1 on is ready at revision 1
    And the rollout policy reports Stalled True/Halted with "the proxy change made <last> fail" and "CrashLoopBackOff"
    When I delete the ClusterProxy "cluster"
    Then `kubectl -n operators get pods -o jsonpath='{..env[*].name}'` does not show "HTTP_PROXY"
    And every extension from wave 1 on is ready at revision 1
    And `kubectl get clusterextensions -o jsonpath='{..conditions[?(@.type=="Ready")].status}'` does not show "False"

    Examples:
      | count | last  |
      | 4     | app3s |

    @exhaustive
    Examples:
      | count | last   |
      | 19    | app18s |
