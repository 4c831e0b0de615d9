@soak @canaries
Feature: Nothing that is stored is lost, and no secret is shown
  Extensions go through random installs, adoptions, migrations, upgrades, rollbacks, uninstalls and reinstalls, with
  generated bundles. Before each, a unique value goes into every place where a user or an operator can keep one.

  @slow
  Scenario: The soak test with canaries
    Given the viewer "viewer"
    Then random actions lose no canary and show no secret
