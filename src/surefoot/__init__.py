"""LLM agents as durable Temporal workflows."""
