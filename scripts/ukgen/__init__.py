"""Turns the manifests and templates under ukernels/ into C++ sources and the kernel table."""
