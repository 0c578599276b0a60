"""Data that leaves or enters a store: exports, received spans and archives with claims."""
