"""Tables to Bokeh figures, pictures and text."""
