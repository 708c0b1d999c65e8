"""What works on a running program: the preloaded library, labels, declarations and live graphs."""
