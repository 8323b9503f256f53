"""How blocks and their history are stored."""
