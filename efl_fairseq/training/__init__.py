"""From rows to a Classifier. `fit.fit` is the way in, and each recipe has a file of its name."""
