"""One file for each thing that the plugin does. The dispatcher routes names to them."""
