"""The summary of a selection: `figures` has success, pass^k, tools and cost, and `oversight` levels and approvals."""
