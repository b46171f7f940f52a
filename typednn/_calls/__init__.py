"""How a module's call runs: the short path, and what tracers see."""
