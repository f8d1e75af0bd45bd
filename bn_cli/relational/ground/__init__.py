"""From a relational model at given sizes to an ordinary network."""
