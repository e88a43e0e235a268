"""The fuzzers of tc's own readers."""
