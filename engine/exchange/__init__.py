"""Data that leaves or enters a store: exports, received spans, an import's workers and archives with claims."""
