"""Rules for torch's functions and tensor methods, a file for each family.

Each file has `OPS`, from a name to the forms it can be called in. Names start with `torch.`, `Tensor.`,
`F.`, `linalg.`, `fft.`, `special.` or `rnn.`, and a method's receiver is its first argument, `input`.
"""
