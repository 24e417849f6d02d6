# The same SOINN features under a torch head, for trying ideas without writing Numba.
