"""Groups drift and broken rules into incidents, and pages people about them."""
