"""The audit folder: its log of answers, its sheets, and the files that are drawn from them."""
