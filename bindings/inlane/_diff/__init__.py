"""Comparisons of graphs and runs, and the forms in which they are shown."""
