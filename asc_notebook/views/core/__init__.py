"""What all views share: the View, colours, and a result's words and tables in each medium."""
