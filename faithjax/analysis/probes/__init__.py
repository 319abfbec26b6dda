"""What can be found out about a sentence pair. Each probe writes its own keys of the record."""
