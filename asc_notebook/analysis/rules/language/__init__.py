"""Rules for language models: their loss, their cache and their choice of tokens."""
