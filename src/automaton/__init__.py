"""A runtime for an AI agent that pays its own way."""

import logging

logging.getLogger(__name__).addHandler(logging.NullHandler())
