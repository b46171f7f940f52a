"""What a program is told from outside: its files of settings, the libraries that compose them, and its options."""
