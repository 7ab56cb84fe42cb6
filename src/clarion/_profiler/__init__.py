"""Where the time and the memory went: recording it, and showing it."""
