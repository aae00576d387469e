"""Language models in GGUF files: reading them, their tokenizers, and the built-in ones."""
