"""The objects and functions that users hold. They only wire the packages below."""
