"""Where and how work runs: devices, precision, workers, digests, atomic writes and progress."""
