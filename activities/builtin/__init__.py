"""The tools that come with Surefoot."""
