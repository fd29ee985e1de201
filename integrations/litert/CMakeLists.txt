# The delegate needs nothing of LiteRT to build: interface.h declares what it uses.
tilewright_add_backend(litert)
