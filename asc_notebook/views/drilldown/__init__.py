"""The operator drill-down: from type to shape to single call, in plain ipywidgets."""
