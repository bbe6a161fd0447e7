"""Tables to tables: pure functions, a module for each question."""
