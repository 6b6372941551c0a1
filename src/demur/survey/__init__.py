"""What a person's looks at some rows show of all the rows.

`looks` is the log of what was asked and answered. `weights` says how many rows each look stands for, `beliefs` what is
thought of each row's true class, and `totals` estimates any sum over the true labels from those two.
"""
