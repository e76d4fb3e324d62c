"""From drift and broken rules to one incident, and from an incident to a page."""
