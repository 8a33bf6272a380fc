"""What is done around an `up`."""
