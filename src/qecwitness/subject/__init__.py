"""What is tested: decoders and pipelines, driven through the worker."""
