"""The inner loops of `cpu.scans`."""
