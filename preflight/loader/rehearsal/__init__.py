"""`preflight rehearse`: run the training script, visit its loaders, and feed it the samples that stand out."""
