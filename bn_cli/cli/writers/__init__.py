"""A module for each output format, with `write(out, layout, stream)` for the results of a query; and charts."""
