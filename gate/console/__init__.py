"""The web console: the queue, the history and the charter as server-rendered pages."""
