"""The device switch, transfers, threads, and the operations that the Array API lacks."""
