"""The APIs that a model is called through."""
