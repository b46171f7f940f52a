"""What is known of the libraries that a program imports."""
