"""Reports on live memory, on the memory of a cell, and on allocator snapshots."""
