"""`memshelf demo`: six months of a scripted support agent's memory."""
