"""Terminal and HTML output."""
