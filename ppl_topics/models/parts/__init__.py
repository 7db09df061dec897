"""Pieces that models are composed from."""
