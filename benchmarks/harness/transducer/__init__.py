"""The `transducer` suite, which runs in an environment with PyPI's torchaudio."""
