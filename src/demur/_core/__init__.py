"""What every layer shares: errors, validation, labels, rows, sampling, threads and text."""
