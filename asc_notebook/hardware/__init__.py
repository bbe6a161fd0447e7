"""The machine: its chips, its Ascend software and what is wrong with them. Nothing here opens a
device or imports torch."""
