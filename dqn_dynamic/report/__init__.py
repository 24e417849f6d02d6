"""A sweep's statistics, figures and page."""
