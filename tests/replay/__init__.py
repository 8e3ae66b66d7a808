"""Histories that released versions wrote. Every later version must replay them and read them.

Never change or record again a history that is here: it stands for users' open runs. Add a scenario
under a new name, and record it with `uv run python -m tests.replay.record`.
"""
