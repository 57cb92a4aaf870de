"""Training rows laid out for the dense kernel: rounded, packed in panels, and in a tree."""
