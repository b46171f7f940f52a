- id: typednn-check
  name: typednn check
  description: Finds device, shape and dtype mistakes in torch code without running it.
  entry: typednn check --staged
  language: python
  types_or: [python, jupyter, yaml, json, toml]
  # One call sees the whole commit, and shares out the work itself.
  require_serial: true
