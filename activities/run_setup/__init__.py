"""The local activity with which every run begins: its definitions, and what it inherits."""
