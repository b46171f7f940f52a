- id: typednn-check
  name: typednn check
  description: Finds device, shape and dtype mistakes in torch code without running it.
  entry: typednn check
  language: python
  types_or: [python, jupyter]
  # A change in one file can break a script that did not change, so the whole project is checked.
  pass_filenames: false
