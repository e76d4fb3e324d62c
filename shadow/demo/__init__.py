"""The example world of `shadow demo`: a shop, its customers, scripted agents and scripted judges."""
