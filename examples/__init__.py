"""Programs that use typednn. Run one from the root of the checkout: `python -m examples.demo`."""
