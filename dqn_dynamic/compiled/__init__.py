"""What compiled code is built from: the kernel decorator, bit tricks, vectors, randomness."""
