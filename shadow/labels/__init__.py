"""People's labels: label files, the review queue, and the calibration of judges against them."""
