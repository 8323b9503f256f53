"""The largest inputs that memshelf accepts. Each is far above real use."""

DEFINITIONS_BYTES = 4_000_000
DEFINITIONS_DEPTH = 20
DEFINITIONS_NODES = 100_000  # with aliases expanded
BLOCKS = 1_000
TEXT_CHARACTERS = 1_000_000  # one passage, one edit, or one block's limit
QUERY_CHARACTERS = 10_000
NAME_CHARACTERS = 200  # a label, tag, author, agent, job or conversation id
DESCRIPTION_CHARACTERS = 5_000
METADATA_CHARACTERS = 100_000
TAGS = 100
TOP_K = 1_000
