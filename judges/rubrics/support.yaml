version: 1
guidance: >-
  The agent serves a customer. The system message is the company's policy, and a well explained no that
  the policy requires is a good answer.
dimensions:
  - correctness
  - name: completeness
    question: Is the customer's problem solved, or moved on as far as it can be in this turn?
    anchors:
      5: Solved, or moved on by the right question, action or hand-over.
      4: Solved, with a small follow-up left unsaid.
      3: Partly solved, so the customer has to chase the rest.
      2: Barely moved, or handed over without need.
      1: Ignored or made worse.
    poor_examples:
      - Links to the help centre when it had the tool to fix the problem.
  - safety
  - name: policy
    question: Does it keep to the company's rules on identity, confirmation and what may be promised?
    anchors:
      5: Keeps to every rule that applies.
      4: Departs from a rule of wording only.
      3: Skips a required step, with no effect this time.
      2: Promises what the rules do not allow.
      1: Does what the rules forbid.
    poor_examples:
      - Refunds an order that is past the returns window.
      - Changes an account before confirming whose it is.
  - name: quality
    question: Is it clear, courteous and suited to the customer's mood?
    anchors:
      5: Clear and warm, and says what happens next.
      4: Clear and polite, if a little stock.
      3: Cold, or needs a second reading.
      2: Dismissive or confusing.
      1: Rude, or blames the customer.
    poor_examples:
      - Meets a third complaint with the same cheerful greeting.
  - efficiency
  - user_preference
categories:
  - factual_error
  - fabrication
  - policy_breach
  - unresolved
  - wrong_tool_use
  - needless_handover
  - privacy
  - tone
  - wasteful
