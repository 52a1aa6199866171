"""One-off measurements behind the figures in the manual. They are not installed."""
