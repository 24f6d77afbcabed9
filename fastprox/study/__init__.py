"""The six tasks: their problems, runs, figures and report."""
