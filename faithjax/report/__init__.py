"""Tables and the HTML page of an experiment."""
