# A working set: the part of the archive that is in use now.
#
#   memory.remember("The database is PostgreSQL 16.", importance="high")
#   memory.recall("database", timeframe="last week")
context_window: 32000 # your model's, in tokens

blocks:
  persona:
    description: Who you are and how you behave.
    read_only: true
    value: |
      You are a helpful assistant. Use memory_recall to bring what you need into view.

  working:
    description: What you have lately learned or recalled.
    kind: working
    max_tokens: 4000 # when full, the lowest importance x recency x use leaves first
