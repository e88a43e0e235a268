"""Random programs, with what they must return. docs/testing.md describes them."""
