"""Chrome traces from any producer, as columns."""
