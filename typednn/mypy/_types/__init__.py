"""mypy's types: reading them as the rules' values, writing them back, matching and rewriting them."""
