"""Speed and memory against their targets, as ratios within one run. `make bench` runs them."""
