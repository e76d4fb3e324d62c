"""Takes samples from the queue, evaluates them and stores the results."""
