"""What compiled code is built from: the kernel decorators, bit tricks, vectors and randomness."""
