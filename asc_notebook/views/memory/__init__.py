"""Memory reports and allocator snapshots."""
