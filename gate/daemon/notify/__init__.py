"""Telling operators: what is news, and how it is sent."""
