"""One module a layout: a folder in; cases, splits, declared classes and the trainer's reader out."""
