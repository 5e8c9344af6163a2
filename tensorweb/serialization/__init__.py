"""Reads and writes weights, and downloads them."""
