"""What the processes of `Forked` have imported before they begin."""

import gc

import genai_prices.data  # noqa: F401
import openai.resources.chat  # noqa: F401

import surefoot.runner
import surefoot.testing  # noqa: F401

gc.freeze()
