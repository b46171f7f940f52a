"""What a file's syntax tells: which assignments and tests reach a line, and who else holds an object."""
