"""Test agents and flows on a throwaway Temporal server, with a scripted model."""
