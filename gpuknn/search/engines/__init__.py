"""The inner loops of a search, for each kind of device. `base` says what one provides."""
