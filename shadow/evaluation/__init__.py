"""The one path on which answers are asked for, redacted and scored."""
