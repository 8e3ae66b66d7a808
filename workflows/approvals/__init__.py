"""Waiting for people: requests, the inbox, and the repeated calls that they are shown."""
