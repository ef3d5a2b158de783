"""`choreo lsp`: the language server. docs/editor.md says what it offers."""
