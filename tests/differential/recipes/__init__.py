"""The recipes, in a module for each topic. Every module here is imported."""
