"""The Classifier: its parts, its heads, its decision and its folder."""
