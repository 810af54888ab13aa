"""Read training logs, and recognise the symptoms in them."""
