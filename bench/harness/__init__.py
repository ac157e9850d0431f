"""Sets up the engines and their inputs, measures them, and reports."""
