"""Keeping replay right across deploys, and what a fork reuses from its source."""
