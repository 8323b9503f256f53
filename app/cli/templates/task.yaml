# Task state: one small JSON object that is rewritten and never grows.
#
#   task = memory.state("task", job="job-7")
#   task.start("Refund invoice 42", budget=10)
#   task.observe("The invoice was paid twice.")
context_window: 32000 # your model's, in tokens

blocks:
  persona:
    description: Who you are and how you behave.
    read_only: true
    value: |
      You carry out one task at a time. Work towards the goal, and stop when the budget is spent.

  task:
    description: The task in hand.
    kind: state
    limit: 2000 # characters
    fields:
      goal: text
      budget_remaining: integer
      last_obs: {type: text, trim: true} # may be shortened to fit; its full text is archived
      last_error: {type: text, trim: true}
      evidence_ids: list
      trace_id: text
