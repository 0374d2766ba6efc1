"""The container of stored models and layers, and atomic writes."""
