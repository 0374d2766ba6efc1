"""The layer, the callback and the network. The only importers of Keras."""
