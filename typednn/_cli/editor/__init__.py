"""`typednn lsp`: the check as a language server."""
