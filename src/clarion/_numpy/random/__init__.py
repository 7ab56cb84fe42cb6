"""Random numbers on the device."""
