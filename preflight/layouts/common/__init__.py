"""What the layouts share: reading documents, taking names apart, and gathering cases into a Dataset."""
