"""The inner loops of `cpu.packing`."""
