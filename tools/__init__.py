"""The tools that an agent calls, and the adapters that offer them."""
