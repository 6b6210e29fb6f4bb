"""Adapters for worlds from other libraries."""
