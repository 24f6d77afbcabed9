"""The work behind the command line: reading data files, racing on them, and redrawing."""
