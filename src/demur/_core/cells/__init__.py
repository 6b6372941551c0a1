"""What a table's cells and column names mean, however they were typed."""
