"""The evaluator's CPU, memory and scaling, with scripted judges and a scripted candidate."""
