"""Files: a module for each format, from text to the network representation and back."""
