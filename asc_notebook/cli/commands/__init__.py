"""The subcommands. Each parses its options, calls `api` and prints the result."""
