# The demo's support agent. The window and the limits are small, so that six months fill them many times.
context_window: 1500

blocks:
  persona:
    description: Who you are.
    limit: 300
    read_only: true
    value: |
      You are the support engineer for Larkspur Bakery's ordering system.
      Search the archive before you ask the customer to repeat anything.

  customer:
    description: Lasting facts about the customer.
    limit: 800
    overflow: [split, archive]

  project:
    description: The move to the new ordering system.
    limit: 900
    overflow: [rethink, archive]

  interactions:
    description: Each contact with the customer, by date.
    limit: 900
    rotate: {older_than: 2 weeks}

  known_issues:
    description: Faults and their workarounds.
    limit: 500
