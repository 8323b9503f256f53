# The agent's memory blocks. This file owns the settings; the store (.memshelf) owns the text.
context_window: 32000 # your model's, in tokens
budget: 80%           # of the window: the most that the blocks may take

blocks:
  persona:
    description: Who you are and how you behave.
    read_only: true
    value: |
      You are a helpful assistant. Keep your memory up to date as you learn things,
      and search the archive before you say that you don't know.

  human:
    description: Lasting facts about the user, one on each line.
    limit: 2000 # characters. At the limit, the least useful lines move to the archive.

  notes:
    description: What you are working on, and what was decided.
    limit: 4000
    overflow: [rethink, archive] # past 80%: condense first, then archive

  recent_events:
    description: What happened lately, each line starting with its date.
    limit: 2000
    rotate: {older_than: 2 weeks}
