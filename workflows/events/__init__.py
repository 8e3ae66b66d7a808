"""Events from outside a run: keeping them, and waiting for them."""
