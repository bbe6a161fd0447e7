"""Pictures, for front ends that cannot run the extension."""
