"""Log and trace files, read as samples to replay."""
