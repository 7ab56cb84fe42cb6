"""Running recorded work on a device: tapes, launches, recovery, tiles and streams."""
