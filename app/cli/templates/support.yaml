# A support agent whose blocks look after themselves. Whatever leaves a block stays searchable in the archive.
context_window: 32000 # your model's, in tokens
timezone: UTC         # where "today" ends

blocks:
  persona:
    description: Who you are and how you behave.
    read_only: true
    value: |
      You are a patient support engineer. Search the archive before you ask a customer to repeat anything.

  customer_profile:
    description: Lasting facts about the customer, one on each line.
    limit: 2000                # characters
    overflow: [split, archive] # past 80%: one block for each topic

  project_context:
    description: What the customer is working on, and what was decided.
    limit: 2000
    threshold: 1500
    overflow: [rethink, archive] # past the threshold: condense first

  recent_interactions:
    description: Each contact with the customer, starting with its date.
    rotate: {older_than: 2 weeks}

  recent_activity:
    description: Your last actions.
    rotate: {keep_last: 10}

  daily_summary:
    description: Today's events.
    rotate: {every: day}
