"""Measures what dusq and its peers do to real models. See docs/quality.md."""
