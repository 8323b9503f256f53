# Three layers that adapt to use: an open block, a parked block and the archive.
context_window: 32000 # your model's, in tokens

blocks:
  attention:
    description: What matters now.
    limit: 2000        # characters
    promote_after: 3   # a passage that is recalled this often comes here from the archive
    sink_after: 1 week # an entry unused for this long goes to the archive

  short_term:
    description: Notes from the last few days. Open this block to read them.
    limit: 10000
    parked: true # only the label and the description are in the prompt
    rotate: {older_than: 3 days}
