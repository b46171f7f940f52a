"""`summary`: a dry run of a model, shown as a table."""
