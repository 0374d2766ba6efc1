"""What the user has, checked once: items, graphs, attributes, texts and vectors."""
