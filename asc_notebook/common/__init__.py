"""What every layer uses: errors, messages, limits, units, progress and interrupts."""
