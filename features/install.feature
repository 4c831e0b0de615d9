@install
Feature: Installing and upgrading an operator

  Background:
    Given the controller is running

  Scenario: limitador-operator is installed, upgraded twice and uninstalled, and nothing is left
    Given the real bundles "limitador-operator:0.16.0", "limitador-operator:0.17.0" and "limitador-operator:0.17.1"
    And "limitador-operator:0.16.0" is installed as "limitador"
    And the ClusterRole "limitador-operator-2h63v9xkzxwtxjfm9unle6jtf4uyq4zw1doy4aapm7y8" exists
    When I upgrade "limitador" to "0.17.0"
    Then "limitador" runs version "0.17.0"
    When I upgrade "limitador" to "0.17.1"
    Then "limitador" runs version "0.17.1"
    And `kubectl get revisions` shows these lines:
      """
      NAME         EXTENSION  REVISION  VERSION  STATE     AVAILABLE  CAUSE                    AGE
      limitador-1  limitador  1         0.16.0   Archived  False      install 0.16.0           ...
      limitador-2  limitador  2         0.17.0   Archived  False      upgrade 0.16.0 → 0.17.0  ...
      limitador-3  limitador  3         0.17.1   Active    True       upgrade 0.17.0 → 0.17.1  ...
      """
    And "limitador" still has 3 revisions
    And the ClusterRole "limitador-operator-2h63v9xkzxwtxjfm9unle6jtf4uyq4zw1doy4aapm7y8" is gone
    And the ClusterRoleBinding "limitador-operator-2h63v9xkzxwtxjfm9unle6jtf4uyq4zw1doy4aapm7y8" is gone
    And `kubectl get pods -n operators -o jsonpath={..spec.containers[*].image}` shows "limitador-operator:v0.17.1"
    When I uninstall "limitador"
    Then "limitador" is gone
    And `kubectl get crds,clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,configmaps,secrets,services,deployments,pods,revisions -A -o name` does not show "limitador"

  @exhaustive
  Scenario: A bundle that is larger than etcd's limit on an object installs
    Given the real bundle "sailoperator:1.30.0"
    When I install "sailoperator:1.30.0"
    Then "sailoperator" runs version "1.30.0"
    And `kubectl get crds -l olm.operatorframework.io/owner-name=sailoperator -o name | wc -l` prints "20"

  @exhaustive
  Scenario: lightspeed-operator cannot watch all namespaces, and so watches its own
    Given the real bundle "lightspeed-operator:1.1.3"
    When I install "lightspeed-operator:1.1.3" as "lightspeed"
    Then "lightspeed" runs version "1.1.3"
    And "lightspeed" warns of '"openshift-lightspeed", which does not exist'
    And `kubectl get pods -n operators -o jsonpath='{..annotations.olm\.targetNamespaces}'` prints "operators"

  @any-applier
  Scenario: An upgrade adds, changes and removes objects
    Given the bundle "widgets:1.0.0" with the ConfigMap "old", the ClusterRole "old" and the variable "LEGACY=yes"
    And the bundle "widgets:2.0.0" with the ConfigMap "new"
    And "widgets:1.0.0" is installed with:
      """
      namespace: fresh
      install: {createNamespace: true}
      """
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And every container of "widgets" has:
      | VERSION | 2.0.0   |
      | LEGACY  | <unset> |
    And the ConfigMap "fresh/new" exists
    And the ConfigMap "fresh/widgets-settings" has {.data.version} = "2.0.0"
    And the ConfigMap "fresh/old" is gone
    And the ClusterRole "old" is gone
    And `kubectl get clusterextensions` shows these lines:
      """
      NAME     INSTALLED BUNDLE  VERSION  INSTALLED  PROGRESSING  AGE  READY  STATUS
      widgets  widgets.v2.0.0    2.0.0    True       True         ...
      """
