"""The pipeline, the socket that leads into it, and the jobs that keep it moving."""
