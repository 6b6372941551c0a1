"""`combine_votes`: from several votes for each item to one label, with its warnings and its estimate."""
