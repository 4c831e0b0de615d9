@node
Feature: Leaving OLMv0 with pods that really run

  Scenario: No call fails while an operator leaves OLMv0 and goes back
    Given OLMv0 is running
    And the controller is running
    And the bundle "widgets:1.0.0" with the real operator and its webhooks
    And the catalog image "community":
      | bundle        |
      | widgets:1.0.0 |
    And OLMv0 has installed "widgets:1.0.0"
    And I watch over the operators
    And a client keeps writing Widgets
    When I run `revisor migrate widgets`
    Then nothing of OLMv0's is left
    And no call has failed
    When I run `revisor migrate widgets --undo`
    Then all is as it was under OLMv0
    And no call has failed
    And no operator has lacked anything meanwhile
