"""Speed and memory beside the best peers, as ratios within one run: `make bench`."""
