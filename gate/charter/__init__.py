"""The charter: articles for people and critics, settings for the runtime, and the keys that seal both."""
