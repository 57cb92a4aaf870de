"""Stand-ins for a GPU: mocks of CuPy and of the driver, and Triton's interpreter."""
